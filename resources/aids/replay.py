"""Replay: which past calls a change to permissions would have decided differently."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction

from bots.access import visible_bots
from bots.history.access import visible_tasks
from bots.runtime import guardian
from bots.tools import Arguments, Offer
from monstrum.core.actor import Actor
from resources import bindings
from resources.aids import log
from resources.grants import BoundTool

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
    bots = visible_bots(actor).filter(pk__in=bindings.bots_of(holder))
    calls, complete = log.read(actor, bots, log.DAYS)
    samples = {(call.bot.pk, call.audience): call.context(actor.workspace_id) for call in calls}
    before = {key: guardian.resolve(context) for key, context in samples.items()}
    with transaction.atomic():
        change()
        after = {key: guardian.resolve(context) for key, context in samples.items()}
        transaction.set_rollback(True)

    changed = []
    for call in calls:
        sides = [side[call.bot.pk, call.audience] for side in (before, after)]
        if any(_is_bound(offers, call.tool) for offers in sides):
            context = call.context(actor.workspace_id)
            old, new = (guardian.decide(context, each, call.tool, call.arguments) for each in sides)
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


def _is_bound(offers: Mapping[str, Offer], name: str) -> bool:
    return name in offers and isinstance(offers[name].tool, BoundTool)
