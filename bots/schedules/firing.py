"""Fires what is due, once, and records what came of it."""

import logging
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from bots.access import can_use
from bots.history.models import Conversation, Task
from bots.models import Bot
from bots.schedules import delivery, timing
from bots.schedules.models import Firing, Schedule
from bots.schedules.senders import Sender
from bots.schedules.targets import targets
from bots.spend.caps import require_room
from monstrum.audit import log as audit
from monstrum.core import prepared, work
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.errors import Invalid, Refused, describe
from monstrum.inbox.services import notify

BATCH = 25
FAILURES_BEFORE_NOTICE = 3
HISTORY = timedelta(days=90)

logger = logging.getLogger(__name__)
Status = Firing.Status


def due() -> list[str]:
    return ["all"] if Schedule.objects.filter(next_run_at__lte=timezone.now()).exists() else []


async def dispatch(key: str = "") -> None:
    """Store every due firing before any is woken, so that the last does not queue behind runs."""
    batches = []
    while firings := await db(fire_due):
        batches.append(firings)
    for firings in batches:
        await db(wake, firings)


@transaction.atomic
def fire_due(now: datetime | None = None) -> list[Firing]:
    """One batch. The next time counts from now, so downtime is caught up once."""
    now = now or timezone.now()
    rows = Schedule.objects.filter(next_run_at__lte=now).select_related("bot")
    batch = [*rows.select_for_update(skip_locked=True, of=["self"]).order_by("next_run_at")[:BATCH]]
    going = {
        each.schedule_id: each
        for each in Firing.objects.filter(schedule__in=batch, status=Status.RUNNING)
    }
    actors: dict[tuple[int, str], Actor] = {}
    firings = []
    for schedule in batch:
        assert schedule.next_run_at
        following = timing.next_time(schedule.cron, schedule.timezone, now)
        seen = {"id": schedule.pk, "next_run_at": schedule.next_run_at}
        if prepared.update(Schedule, seen, {"next_run_at": following, "last_run_at": now}):
            firing = Firing(schedule=schedule, due_at=schedule.next_run_at)
            firings.append(fire(firing, going.get(schedule.pk), actors))
    return firings


def fire(firing: Firing, previous: Firing | None, actors: dict[tuple[int, str], Actor]) -> Firing:
    """Start, skip or fail a firing whose schedule is locked. `actors` lasts for one batch."""
    schedule = firing.schedule
    platform = Actor.system(schedule.workspace_id, "scheduler", "schedule")
    firing.target = schedule.target
    try:
        with transaction.atomic():
            if reason := _why_skip(schedule, previous, platform):
                firing.status, firing.reason = Status.SKIPPED, reason
            else:
                firing.started = _start(schedule, actors)
    except (Invalid, Refused) as error:
        firing.status, firing.reason = Status.FAILED, describe(error)
    except Exception:  # One broken schedule must not hold up those behind it.
        logger.exception("The schedule %s could not fire", schedule.pk)
        firing.status, firing.reason = Status.FAILED, "It could not start. The log says why."
    prepared.insert(firing)
    verb = "fired" if firing.started else firing.status
    payload = {"id": schedule.pk, "due_at": firing.due_at, "reason": firing.reason}
    payload[firing.target] = firing.started
    audit.record(platform, f"schedule.{verb}", schedule, payload, bot_id=schedule.bot_id)
    if firing.status == Status.FAILED:
        _count_failure(firing)
    return firing


def wake(firings: list[Firing]) -> None:
    for firing in firings:
        if firing.started:
            work.wake(targets[firing.target].job, firing.started)


def _why_skip(schedule: Schedule, previous: Firing | None, platform: Actor) -> str:
    bot = schedule.bot
    if bot.status != Bot.Status.RUNNING:
        return f"The bot is {bot.status}."
    if schedule.self_made and not bot.self_scheduling:
        return "The bot made this schedule, and may no longer schedule its own tasks."
    try:
        require_room(schedule.workspace_id, bot)
    except Refused as refusal:
        return f"Out of budget. {describe(refusal)}"
    if previous and previous.started:
        if not targets[previous.target].give_way(previous.started, platform):
            return "The previous run is still going."
        # Still open only if what it started has been deleted.
        Firing.objects.filter(pk=previous.pk, status=Status.RUNNING).update(status=Status.CANCELLED)
    return ""


def _start(schedule: Schedule, actors: dict[tuple[int, str], Actor]) -> UUID:
    sender = Sender(**schedule.sender)
    if (key := (schedule.workspace_id, repr(sender))) not in actors:
        actors[key] = sender.actor(schedule.workspace_id, "schedule")
    if not can_use(actors[key], schedule.bot):
        raise Refused(f"{sender.name} may no longer use this bot.")
    facts = {"id": schedule.pk, "name": schedule.name, "by_member": not schedule.self_made}
    return targets[schedule.target].start(schedule, sender.adding(schedule=facts), actors[key])


def task_finished(task: Task) -> None:
    if task.source == "schedule":
        tainted = Conversation.objects.filter(pk=task.conversation_id, tainted=True).exists()
        settle(task.pk, task.status, task.output, task.error, tainted=tainted)


def settle(started: UUID, status: str, output: str, error: str, *, tainted: bool) -> None:
    """Record the end of what a schedule started, and deliver its result."""
    rows = Firing.objects.filter(started=started, status=Status.RUNNING)
    if not (firing := rows.select_related("schedule__bot").first()):
        return
    schedule = firing.schedule
    firing.status, firing.reason = status, error
    if status == Status.FAILED:
        _count_failure(firing)
    elif status == Status.COMPLETED and schedule.failures:
        Schedule.objects.filter(pk=schedule.pk).update(failures=0)
    if schedule.deliver_to and status != Status.CANCELLED:
        firing.delivered_to = schedule.deliver_to
        failed = status == Status.FAILED
        text = f"{schedule} failed\n\n{error}" if failed else f"{schedule}\n\n{output}"
        try:
            delivery.send(
                schedule.workspace_id,
                schedule.deliver_to,
                text,
                key=firing.delivery_key,
                tainted=tainted,
            )
        except Refused as refusal:
            firing.delivery_error = describe(refusal)
    firing.save(update_fields=["status", "reason", "delivered_to", "delivery_error"])


def _count_failure(firing: Firing) -> None:
    schedule = firing.schedule
    prepared.update(Schedule, {"id": schedule.pk}, add={"failures": 1})
    if schedule.failures + 1 != FAILURES_BEFORE_NOTICE:
        return
    try:
        owner = Sender(**schedule.sender).actor(schedule.workspace_id, "schedule")
        user_id = owner.user_id if can_use(owner, schedule.bot) else None
    except Refused:
        user_id = None  # Its owner has left, so the managers are told.
    notify(
        schedule.workspace_id,
        "schedule.failing",
        f"{schedule} has failed {FAILURES_BEFORE_NOTICE} times in a row",
        firing.reason,
        user_id=user_id,
        bot_id=schedule.bot_id,
        url=schedule.get_absolute_url(),
    )


def forget_old() -> None:
    old = Firing.objects.filter(due_at__lt=timezone.now() - HISTORY).exclude(status=Status.RUNNING)
    if keys := [*old.order_by().values_list("pk", flat=True)[:500]]:
        Firing.objects.filter(pk__in=keys).delete()
