"""Replay: which past calls a change to permissions would have decided differently."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from bots.access import visible_bots
from bots.history.access import visible_tasks
from bots.history.models import Task
from bots.tools import Arguments
from monstrum.core.actor import Actor
from resources import bindings
from resources.aids import log
from resources.types.bot.chain import links_of

MAX_SHOWN = 100


@dataclass(frozen=True)
class Difference:
    """The last three fields are None for someone who may read none of the tasks."""

    bot: str
    tool: str
    count: int
    last_at: datetime
    before: str
    after: str
    task: UUID | None
    arguments: Arguments | None
    reason: str | None


@dataclass(frozen=True)
class Replayed:
    days: int
    calls: int
    changed: int
    complete: bool
    differences: list[Difference]


def replay(*, actor: Actor, holder: bindings.Holder, change: Callable[[], object]) -> Replayed:
    """Make the change, look at the grants, and undo it. `change` must load its own rows."""
    actor.require("resources.bind")
    affected = set(bindings.bots_of(holder).values_list("pk", flat=True))
    chains, callees = _chains(actor, affected)
    bots = visible_bots(actor).filter(pk__in=affected | callees)
    calls, complete = log.read(actor, bots, log.DAYS, chains=chains)
    calls = [call for call in calls if call.links or call.bot.pk in affected]
    with transaction.atomic():
        change()
        after = log.Judge(actor, calls)
        # A delegate scope is read at each decision. The rest can wait until no lock is held.
        early = {id(call): after.decide(call) for call in calls if call.links}
        transaction.set_rollback(True)

    before, changed = log.Judge(actor, calls), []
    for call in calls:
        old, new = before.decide(call), early.get(id(call)) or after.decide(call)
        if old.verdict != new.verdict:
            changed.append((call, old, new))
    changed.sort(key=lambda each: -len(each[0].tasks))

    shown = changed[:MAX_SHOWN]
    asked = {task for call, _, _ in shown for task in [*call.tasks.values()][:50]}
    readable = set(visible_tasks(actor).filter(pk__in=asked).values_list("pk", flat=True))
    differences = []
    for call, old, new in shown:
        task = next((each for each in call.tasks.values() if each in readable), None)
        facts = (call.bot.name, call.tool, len(call.tasks), call.last_at, old.verdict, new.verdict)
        private = (call.arguments, new.reason) if task else (None, None)
        differences.append(Difference(*facts, task, *private))
    return Replayed(
        days=log.DAYS,
        calls=sum(len(call.tasks) for call in calls),
        changed=sum(len(call.tasks) for call, _, _ in changed),
        complete=complete,
        differences=differences,
    )


def _chains(actor: Actor, affected: set[int]) -> tuple[dict[UUID | None, Any], set[int]]:
    """The links of the recent tasks that these bots delegated or were delegated, and who ran them."""
    tasks = Task.objects.filter(
        workspace=actor.workspace_id,
        origin__has_key="delegation",
        created_at__gte=timezone.now() - timedelta(days=log.DAYS + 1),
    )
    chains: dict[UUID | None, Any] = {}
    callees = set()
    for pk, bot_id, origin in tasks.values_list("pk", "bot", "origin").iterator():
        if affected & {bot_id, *(link["bot"] for link in links_of(origin))}:
            chains[pk] = links_of(origin)
            callees.add(bot_id)
    return chains, callees
