"""What higher apps offer to bots. Each registers its part in `AppConfig.ready()`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bots.models import Bot
from bots.tools import Guard, Offer, RunContext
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


tabs = Registry[Tab]()
parts = Registry[Part]()
# Asked before each model call and each decision, so a source must be cheap. Keyed by tool name.
tool_sources = Registry[Callable[[RunContext], Mapping[str, Offer]]]()
guards = Registry[Guard]()
# Text appended to the system prompt, built once per run. Put what changes most last.
prompt_sections = Registry[Callable[[RunContext], str]]()
