"""The calls that bots made or tried, from the audit log."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from django.utils import timezone

from bots.models import Bot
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
    last_at: datetime
    tasks: dict[str, UUID] = field(default_factory=dict)  # By call, newest first.

    def context(self, workspace_id: int) -> RunContext:
        return context_for(workspace_id, self.bot, self.audience, self.tainted)


def context_for(workspace_id: int, bot: Bot, audience: str, tainted: bool) -> RunContext:
    """A run that nobody delegated, for judging grants and nothing else."""
    running = Bot(**{f.attname: getattr(bot, f.attname) for f in Bot._meta.concrete_fields})
    running.status = Bot.Status.RUNNING
    return RunContext(workspace_id, running, audience=audience, tainted=tainted)


def of_entry(entry: Entry, bot: Bot) -> Past | None:
    """None when its payload has been erased."""
    data = entry.data
    if not (isinstance(data.get("arguments"), dict) and entry.task_id):
        return None
    facts = (entry.target, data["arguments"], data["audience"], data["tainted"], entry.at)
    return Past(bot, *facts, tasks={data["call"]: entry.task_id})


def read(
    actor: Actor, bots: Iterable[Bot], days: int, actions: Iterable[str] = DECISIONS
) -> tuple[list[Past], bool]:
    """The distinct calls, newest first, and whether those are all."""
    by_id = {bot.pk: bot for bot in bots}
    entries = Entry.objects.filter(
        workspace_id=actor.workspace_id,
        bot_id__in=by_id,
        action__in=actions,
        at__gte=timezone.now() - timedelta(days=days),
    ).only("at", "target", "bot_id", "task_id", "payload")
    calls: dict[object, Past] = {}
    seen: set[str] = set()  # A call that was held is decided a second time.
    for count, entry in enumerate(entries.order_by("-id")[: MAX_ENTRIES + 1].iterator()):
        if count == MAX_ENTRIES:
            return [*calls.values()], False
        if (past := of_entry(entry, by_id[entry.bot_id or 0])) and seen.isdisjoint(past.tasks):
            seen.update(past.tasks)
            text = json.dumps(past.arguments, sort_keys=True)
            key = (entry.bot_id, past.tool, text, past.audience, past.tainted)
            calls.setdefault(key, past).tasks.update(past.tasks)
    return [*calls.values()], True
