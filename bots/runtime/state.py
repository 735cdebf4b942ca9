"""A claimed task in memory, and the transaction in which each of its steps is recorded."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import transaction

from bots.history.models import Conversation, Message, Task
from bots.runtime import hooks
from bots.spend import ledger
from bots.tools import Call, Grant, Offer, RunContext
from monstrum.audit import log as audit
from monstrum.audit.models import Entry
from monstrum.core import leases, prepared
from monstrum.core.actor import Actor
from monstrum.core.ids import new_id
from monstrum.providers.choice import Model
from monstrum.providers.messages import Part, Request


@dataclass(frozen=True)
class Size:
    """A request's input, in tokens."""

    likely: int
    most: int
    mark: list[int]  # Lets a later request know that it starts with this one.


@dataclass
class Ask:
    """The next step is a model call."""

    model: Model
    request: Request
    message_id: UUID  # The same for every attempt at one message.
    hold: ledger.Hold
    size: Size
    purpose: str  # answer, plan or summary
    covers: Message | None  # The last message that a summary stands for.
    started: float = 0  # Zero until the request is on its way.
    text: list[str] = field(default_factory=list)


@dataclass
class Pause:
    """The next step is to wait, and then prepare the model call again."""

    seconds: float
    queue: str = ""  # The budget that it waits for.


@dataclass
class Allowed:
    """A tool call whose intent is on record."""

    row: Message
    call: Call
    grant: Grant


# What to do next. None means that the run has ended, or waits for a person.
Step = Ask | Pause | list[Allowed] | None


class Run:
    def __init__(
        self, task: Task, conversation: Conversation, context: RunContext, transcript: list[Message]
    ) -> None:
        self.task = task
        self.conversation = conversation
        self.context = context
        self.transcript = transcript
        self.actor = Actor(task.workspace_id, task.bot_name, "bot", task.user_id)
        self.instructions = ""
        self.offers: dict[str, Offer] = {}
        self.asking: Ask | None = None
        self.ancestors = ledger.lineage(task.parent_id)
        self.draft_id: UUID | None = None
        self.failures = 0  # Of model calls, since the last answer.
        self.on_fallback = self.blocked = False
        self.window: int | None = None  # What the context must be, judging by an overflow.
        self.planned_at: int | None = None
        self.final = ""  # What a tool has given as the turn's answer.
        self.logged_prompt: object = None
        self.usage = Counter[str]()
        self._clock = time.monotonic() - task.active_seconds
        self._lock = threading.RLock()  # A cancelled step may still be running on its thread.
        self._logged = False
        self._entries: list[Entry] = []
        self._messages: list[Message] = []

    @property
    def active_seconds(self) -> float:
        return time.monotonic() - self._clock

    @contextmanager
    def recording(self, *, fenced: bool = True) -> Iterator[None]:
        """One transaction. Unless this run still owns the task, it raises `LeaseLost`."""
        with self._lock, transaction.atomic(savepoint=False):
            self._entries, self._messages = [], []
            self.usage.clear()
            self._logged = False
            if fenced:
                self.update(lease_until=leases.expiry(), active_seconds=self.active_seconds)
            yield
            self.flush()
            if self._logged:
                hooks.announce(self.task)

    def flush(self) -> None:
        prepared.insert(*self._messages)
        prepared.insert(*self._entries)
        self._entries, self._messages = [], []
        if self.usage:
            ledger.count_usage(self.task.workspace_id, self.context.bot.pk, self.usage)
            self.usage.clear()

    def update(self, **values: Any) -> None:
        task = self.task
        mine = {"id": task.pk, "attempt": task.attempt, "status": Task.Status.RUNNING}
        if not prepared.update(Task, mine, values):
            raise leases.LeaseLost
        for name, value in values.items():
            setattr(task, name, value)

    def log(self, action: str, target: object = "", **payload: Any) -> None:
        self._logged = True
        ids: dict[str, Any] = {"bot_id": self.context.bot.pk, "task_id": self.task.pk}
        self._entries.append(audit.entry(self.actor, action, target, payload, **ids))

    def last_id(self) -> UUID | None:
        return self.transcript[-1].pk if self.transcript else self.conversation.summary_through

    def next_id(self) -> UUID:
        return new_id(after=self.last_id())

    def say(
        self, role: str, parts: list[Part], message_id: UUID | None = None, **fields: Any
    ) -> Message:
        """Add a message to the transcript."""
        row = Message(
            id=message_id or self.next_id(),
            conversation_id=self.conversation.pk,
            task_id=self.task.pk,
            role=role,
            **fields,
        )
        row.set_parts(parts)
        self.transcript.append(row)
        self._messages.append(row)
        return row

    def own_messages(self) -> list[Message]:
        return [row for row in self.transcript if row.task_id == self.task.pk]

    def taint(self) -> None:
        if not self.context.tainted:
            self.context.tainted = self.conversation.tainted = True
            prepared.update(Conversation, {"id": self.conversation.pk}, {"tainted": True})
