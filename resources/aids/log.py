"""The calls that bots made or tried, from the audit log."""

import copy
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from bots.history.models import Message
from bots.models import Bot
from bots.runtime import guardian
from bots.tools import Arguments, RunContext
from monstrum.audit.models import Entry
from monstrum.core.actor import Actor

DAYS = 30
MAX_ENTRIES = 50_000
DECISIONS = ("tool.allowed", "tool.held", "tool.denied")


@dataclass
class Past:
    """One call, with every time that it was made in the same circumstances."""

    bot: Bot
    tool: str
    arguments: Arguments
    audience: str
    tainted: bool
    user_id: int | None
    last_at: datetime
    tasks: dict[str, UUID] = field(default_factory=dict)  # By call, newest first.
    links: list[dict[str, Any]] = field(default_factory=list)  # Who delegated it.

    @property
    def circumstances(self) -> tuple[object, ...]:
        """What decides which tools were offered."""
        return (self.bot.pk, self.audience, self.user_id, *(link["binding"] for link in self.links))

    def context(self, workspace_id: int) -> RunContext:
        """For judging grants and nothing else, so the bot counts as running."""
        running = copy.copy(self.bot)
        running.status = Bot.Status.RUNNING
        return RunContext(
            workspace_id,
            running,
            user_id=self.user_id,
            audience=self.audience,
            tainted=self.tainted,
            origin={"delegation": self.links} if self.links else {},
        )


class Judge:
    """The Guardian, with the grants as they were when this was made."""

    def __init__(self, actor: Actor, calls: list[Past]) -> None:
        self.workspace_id = actor.workspace_id
        samples = {call.circumstances: call for call in calls}
        self.offers = {
            k: guardian.resolve(c.context(actor.workspace_id)) for k, c in samples.items()
        }

    def decide(self, call: Past) -> guardian.Decision:
        context, offers = call.context(self.workspace_id), self.offers[call.circumstances]
        return guardian.decide(context, offers, call.tool, call.arguments)


def of_entry(entry: Entry, bot: Bot) -> Past | None:
    """None when its payload has been erased."""
    data = entry.data
    if not (isinstance(data.get("arguments"), dict) and entry.task_id):
        return None
    facts = (entry.target, data["arguments"], data["audience"], data["tainted"], entry.user_id)
    return Past(bot, *facts, entry.at, tasks={data["call"]: entry.task_id})


def read(
    actor: Actor,
    bots: Iterable[Bot],
    days: int,
    actions: Iterable[str] = DECISIONS,
    chains: Mapping[UUID | None, list[dict[str, Any]]] | None = None,
) -> tuple[list[Past], bool]:
    """The distinct calls, newest first, and whether those are all. `chains` is by task."""
    by_id = {bot.pk: bot for bot in bots}
    entries = Entry.objects.filter(
        workspace_id=actor.workspace_id,
        bot_id__in=by_id,
        action__in=actions,
        at__gte=timezone.now() - timedelta(days=days),
    ).only("at", "target", "user_id", "bot_id", "task_id", "payload")
    calls: dict[object, Past] = {}
    seen: set[str] = set()  # A call that was held is decided a second time.
    for count, entry in enumerate(entries.order_by("-id")[: MAX_ENTRIES + 1].iterator()):
        if count == MAX_ENTRIES:
            return [*calls.values()], False
        if (past := of_entry(entry, by_id[entry.bot_id or 0])) and seen.isdisjoint(past.tasks):
            seen.update(past.tasks)
            text = json.dumps(past.arguments, sort_keys=True)
            past.links = (chains or {}).get(entry.task_id, [])
            key = (past.circumstances, past.tool, text, past.tainted)
            calls.setdefault(key, past).tasks.update(past.tasks)
    return [*calls.values()], True


def redirects(actor: Actor, bot: Bot, days: int) -> dict[str, list[Arguments]]:
    """By call, the further arguments that it was sent on to, which had to fit its rules too."""
    rows = Message.objects.filter(
        task__workspace=actor.workspace_id,
        task__bot=bot,
        task__created_at__gte=timezone.now() - timedelta(days=days + 1),
        data__has_key="redirects",
    )
    return {str(pk): data["redirects"] for pk, data in rows.values_list("pk", "data")}
