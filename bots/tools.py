"""The contract between whoever offers tools and the Guardian that gates them."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import UUID

import jsonschema_rs

from bots.models import Bot

Arguments = dict[str, Any]


@dataclass
class RunContext:
    """The facts of a run that tools, rules and prompt sections may depend on."""

    workspace_id: int
    bot: Bot
    task_id: UUID | None = None
    conversation_id: UUID | None = None
    user_id: int | None = None
    source: str = "api"  # What started the task: chat, api, openai, gateway, schedule, ...
    kind: str = "task"  # The conversation's: task, session or group.
    mode: str = "agent"  # The task's: agent, bare or tool.
    audience: str = "members"  # "everyone" when the first sender is a stranger.
    tainted: bool = False
    instruction: str = ""
    # JSON facts from whoever started the run, each under that app's own key.
    origin: dict[str, Any] = field(default_factory=dict)
    # What a source has read once for this run, under its own key. Never what decides access.
    memo: dict[str, Any] = field(default_factory=dict)


class Denied(Exception):
    """A rule refuses the call. The message tells the model and the administrator which one."""


class ToolError(Exception):
    """The call ran, or tried to, and failed. The message is shown to the model."""


class Suspend(Exception):
    """The result comes later, through `bots.runtime.tasks.deliver`. The task waits meanwhile."""


class Prepare(Exception):
    """A prompt section needs network work first. Raise it once per task; `work` must not raise."""

    def __init__(self, work: Callable[[], Awaitable[object]]) -> None:
        self.work = work


@dataclass(frozen=True)
class Tool:
    name: str  # As the model sees it: see `alias`.
    resource: str
    operation: str  # The real name, which rules use.
    description: str
    schema: dict[str, Any]
    read_only: bool = False
    repeatable: bool = False  # Idempotent by `Call.id`, so it may run again after a crash.
    internal: bool = False  # It touches nothing but the run itself, so no `Guard` limits it.

    @cached_property
    def validator(self) -> Any:
        return compile_schema(self.schema)


@dataclass(frozen=True)
class Match:
    """How a call fits a grant."""

    rule: str = ""  # The rule that admitted it, in words.
    vouched: bool = False  # A rule names the very thing, so taint is no reason to ask.
    ask: str = ""  # Why a person must confirm it regardless.
    arguments: Arguments | None = None  # What to run, if not exactly what was sent.


@dataclass(frozen=True)
class Call:
    """An allowed call, on its way to an executor."""

    id: UUID  # The same after a restart: use it to make a side effect idempotent.
    context: RunContext
    tool: Tool
    arguments: Arguments


@dataclass(frozen=True)
class Output:
    text: str
    is_error: bool = False
    tainted: bool | None = None  # None: tainted unless the grant is `trusted`.
    data: dict[str, Any] = field(default_factory=dict)  # For the timeline, not for the model.
    final: str = ""  # Ends the turn as its answer, unless another call makes the task wait.


class Grant(ABC):
    """One permission to use some tools. A call is allowed when one grant allows it whole."""

    label: str  # Where it comes from, such as "binding web1".
    summary = ""  # Its limits, in words, for the system prompt.
    audience = "members"
    approval = "when_tainted"
    forbid_self_approval = False
    trusted = False
    timeout_seconds: float | None = 60

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> Match:
        """Raise `Denied` unless the arguments are within this grant. It may read the database."""
        return Match()

    def secrets(self) -> Iterable[Any]:
        """What must never appear in a result. Raising makes every call a denial."""
        return ()

    @abstractmethod
    async def execute(self, call: Call) -> Output: ...


@dataclass(frozen=True)
class Offer:
    tool: Tool
    grants: Sequence[Grant]


class Guard:
    """A limit on a whole run, on top of its grants, such as a delegate scope."""

    def for_run(self, context: RunContext) -> "Guard | None":
        """The guard to use for one decision or listing, or None when it does not apply."""
        return self

    def admits(self, context: RunContext, tool: Tool) -> bool:
        """Whether the model may see and call the tool at all."""
        return True

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> Match | None:
        """Raise `Denied`, or return a `Match` whose `ask` says why a person must confirm."""
        return None


def compile_schema(schema: Any) -> Any:
    """Raises `ValueError` for a broken schema. A remote reference is never fetched."""
    try:
        return jsonschema_rs.validator_for(schema, offline=True)
    except jsonschema_rs.ReferencingError as error:
        raise ValueError(str(error)) from None


def alias(resource: str, operation: str) -> str:
    """A stable name that model APIs accept, different for each resource and operation."""
    plain = f"{resource}__{operation}"
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", resource) and re.fullmatch(
        r"[\w-]{1,64}", plain, re.A
    ):
        return plain
    digest = hashlib.sha256(f"{resource}/{operation}".encode()).hexdigest()[:10]
    name = re.sub(r"[^A-Za-z0-9_-]", "_", operation)[:52]
    prefix = re.sub(r"[^A-Za-z0-9]", "", resource)[: max(51 - len(name), 0)]
    # The leading underscore keeps these apart from every plain name.
    return "_" + "_".join(filter(None, [prefix, name, digest]))
