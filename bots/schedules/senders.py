"""Whose rights unattended work has. Only facts are stored: the rights are read at each use."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from django.http import Http404

from bots.history.models import Task
from bots.models import Bot
from bots.runtime import tasks
from bots.tools import RunContext
from monstrum.core.actor import Actor
from monstrum.core.errors import Refused
from monstrum.workspaces.access import TOKEN_SCOPES, actor_behind, limits_of

# In an origin: the work was set up on the command line, which has no account.
COMMAND_LINE = "command_line"


@dataclass(frozen=True)
class Sender:
    name: str
    user_id: int | None = None
    stranger: bool = False
    tainted: bool = False
    origin: dict[str, Any] = field(default_factory=dict)  # Handed on to each task.
    guest_of: int | None = None  # The one bot of a channel's known sender, who has no account.

    @classmethod
    def of(cls, actor: Actor) -> Self:
        unowned = actor.via == "cli" and not actor.user_id
        origin = {COMMAND_LINE: True} if unowned else limits_of(actor)
        return cls(actor.name, actor.user_id, origin=origin)

    @classmethod
    def behind(cls, context: RunContext) -> Self:
        """The first sender of a running task, with that task's limits."""
        name = Task.objects.values_list("requester", flat=True).get(pk=context.task_id)  # type: ignore[misc]
        stranger = context.audience != "members"
        guest_of = None if context.user_id or stranger else context.bot.pk
        # What a subagent starts is no subagent, and does not work in its caller's files.
        origin = {k: v for k, v in context.origin.items() if k not in ("subagent", "checkout")}
        return cls(name, context.user_id, stranger, context.tainted, origin, guest_of)

    @property
    def stored(self) -> dict[str, Any]:
        return asdict(self)

    def adding(self, **origin: Any) -> Self:
        return replace(self, origin={**self.origin, **origin})

    def exceeds_token(self, actor: Actor) -> bool:
        """Whether the actor uses a scoped token, and this sender is not held within its scopes."""
        scopes = self.origin.get(TOKEN_SCOPES)
        return bool(actor.scopes) and not (scopes and actor.scopes.issuperset(scopes))

    def actor(self, workspace_id: int, via: str) -> Actor:
        if self.stranger:
            return Actor(workspace_id, self.name, via)
        if not self.user_id and self.origin.get(COMMAND_LINE):
            return Actor.system(workspace_id, self.name, via)
        if self.guest_of:
            return Actor(workspace_id, self.name, via, None, frozenset({f"bot:{self.guest_of}"}))
        if actor := actor_behind(self.user_id, workspace_id, via, self.origin):
            return actor
        raise Refused(f"This runs with the rights of {self.name}, who has no account here now.")

    def submit(self, actor: Actor, bot: Bot, instruction: str, **options: Any) -> Task:
        """`tasks.submit`, within this sender's limits. `actor` comes from `self.actor`."""
        try:
            return tasks.submit(
                actor=actor,
                bot=bot,
                instruction=instruction,
                stranger=self.stranger,
                tainted=self.tainted,
                origin=self.origin,
                **options,
            )
        except Http404:
            raise Refused(f"{self.name} may not use the bot {bot.slug}.") from None
