"""What higher apps offer to bots. Each registers its part in `AppConfig.ready()`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from bots.models import Bot
from bots.tools import Arguments, Guard, Offer, RunContext
from monstrum.core.actor import Actor
from monstrum.core.manifest import Applying
from monstrum.core.registry import Registry


@dataclass(frozen=True)
class Tab:
    """A tab of the bot page, registered under the name of a URL that takes the bot's slug."""

    label: str
    permission: str = ""


@dataclass(frozen=True)
class Part:
    """Something that belongs to a bot and has its own key in the bot's manifest entry."""

    apply: Callable[[Actor, Bot, Any, Applying], object]
    export: Callable[[Actor, Bot], Any]  # None is left out.
    cloned: bool = False  # Copied by a clone and kept in versions, through `export` and `apply`.


class Destination(Protocol):
    """Somewhere to deliver a result. An address reads `<registry key>:<the rest>`."""

    def choices(self, actor: Actor) -> Iterable[tuple[str, str]]:
        """The (address, label) pairs that this actor may send to. Addresses survive an export."""

    def send(self, workspace_id: int, address: str, text: str, *, key: str, tainted: bool) -> None:
        """Store one delivery per `key`, in the caller's transaction. May raise `Refused`."""

    def states(self, keys: Sequence[str]) -> Mapping[str, tuple[str, str]]:
        """For each key: "pending", "delivered" or "failed", and the error."""


tabs = Registry[Tab]()
parts = Registry[Part]()
# Asked before each model call and each decision, so a source must be cheap. Keyed by tool name.
tool_sources = Registry[Callable[[RunContext], Mapping[str, Offer]]]()
guards = Registry[Guard]()
# Text appended to the system prompt, built once per run. Put what changes most last.
prompt_sections = Registry[Callable[[RunContext], str]]()
# Recognises a message such as "/deploy web", and gives the tool call that it stands for.
commands = Registry[Callable[[Actor, Bot, str], tuple[str, Arguments] | None]]()
destinations = Registry[Destination]()
# What deleting the bot would remove or break, a line each, for the danger zone.
dependents = Registry[Callable[[Bot], Iterable[str]]]()
