from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone

from bots.access import visible_bots
from bots.models import Bot
from bots.schedules import delivery, firing, timing
from bots.schedules.models import Firing, Schedule
from bots.schedules.schemas import PreviewSchema, ScheduleSchema
from bots.schedules.senders import COMMAND_LINE, Sender
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.schema import validate
from monstrum.workspaces.access import TOKEN_SCOPES

_CONTENT = ("instruction", "workflow", "deliver_to")


def manages(actor: Actor) -> bool:
    return actor.can("schedules.manage") or actor.can("bots.manage")


def visible_schedules(actor: Actor) -> QuerySet[Schedule]:
    """All of them for a manager; for anyone else, those that run with their own rights."""
    rows = Schedule.objects.filter(workspace=actor.workspace_id, bot__in=visible_bots(actor))
    return rows if manages(actor) else rows.filter(sender__user_id=actor.user_id or 0)


def of_bot(actor: Actor, bot: Bot) -> QuerySet[Schedule]:
    latest = Firing.objects.filter(schedule=OuterRef("pk")).values("status")[:1]
    rows = visible_schedules(actor).filter(bot=bot).select_related("bot")
    return rows.annotate(last_status=Subquery(latest))


def preview(data: dict[str, Any]) -> tuple[str, list[datetime]]:
    """The sentence that says what a schedule means, and its next times in its own zone."""
    values = validate(PreviewSchema, data)
    cron, zone = values["cron"], values["timezone"]
    moments = islice(timing.times(cron, zone, values.get("after", timezone.now())), values["count"])
    return timing.describe(cron, zone), [each.astimezone(ZoneInfo(zone)) for each in moments]


@transaction.atomic
def save_schedule(
    *, actor: Actor, bot: Bot, schedule: Schedule | None, data: dict[str, Any]
) -> Schedule:
    """Whoever last changed what a schedule does is whom it runs as."""
    if not (manages(actor) or (schedule and data.keys() <= {"enabled"})):
        raise PermissionDenied("This needs the permission schedules.manage.")
    values = clean(actor, bot, schedule, data)
    if schedule and values.get("enabled"):
        _require_may_start(actor, schedule)
    if not schedule:
        values["sender"] = Sender.of(actor).stored
    elif any(values.get(key, old := getattr(schedule, key)) != old for key in _CONTENT):
        values["sender"] = _taken_over(actor, Sender(**schedule.sender)).stored
    return store(actor, schedule or Schedule(workspace_id=actor.workspace_id, bot=bot), values)


def _require_may_start(actor: Actor, schedule: Schedule) -> None:
    """Owning a schedule does not let a scoped token set off more than the token may do."""
    if Sender(**schedule.sender).exceeds_token(actor) and not manages(actor):
        raise PermissionDenied(
            "This schedule has more rights than the token, which therefore needs schedules.manage."
        )


def clean(actor: Actor, bot: Bot, schedule: Schedule | None, data: Any) -> dict[str, Any]:
    siblings = Schedule.objects.filter(workspace=actor.workspace_id, bot=bot)
    return validate(ScheduleSchema, data, schedule, actor=actor, siblings=siblings)


def store(actor: Actor, schedule: Schedule, values: dict[str, Any]) -> Schedule:
    before = (schedule.cron, schedule.timezone, schedule.enabled)
    audit.save(actor, "schedule", schedule, values, bot_id=schedule.bot_id)
    if before != (schedule.cron, schedule.timezone, schedule.enabled):
        following = timing.next_time(schedule.cron, schedule.timezone, timezone.now())
        schedule.next_run_at = following if schedule.enabled else None
        schedule.save(update_fields=["next_run_at"])
    return schedule


def _taken_over(actor: Actor, old: Sender) -> Sender:
    """An edit does not wash out the taint and the limits of the conversation that made it."""
    new = Sender.of(actor)
    rights = (COMMAND_LINE, TOKEN_SCOPES)  # These described the last editor.
    limits = {key: value for key, value in old.origin.items() if key not in rights}
    return replace(new.adding(**limits), tainted=old.tainted)


@transaction.atomic
def delete_schedule(*, actor: Actor, schedule: Schedule) -> None:
    """Anyone who can see a schedule may stop it: see `visible_schedules`."""
    audit.delete(actor, "schedule", schedule, bot_id=schedule.bot_id)


@transaction.atomic
def run_now(*, actor: Actor, schedule: Schedule) -> Firing:
    """Fire once, with the schedule's own rights, even while it is disabled."""
    _require_may_start(actor, schedule)
    now = timezone.now()
    Schedule.objects.filter(pk=schedule.pk).update(last_run_at=now)  # This also locks it.
    audit.record(actor, "schedule.triggered", schedule, {"id": schedule.pk}, bot_id=schedule.bot_id)
    previous = schedule.firings.filter(status=Firing.Status.RUNNING).first()
    fired = firing.fire(Firing(schedule=schedule, due_at=now, manual=True), previous, {})
    firing.wake([fired])
    return fired


def with_deliveries(firings: Iterable[Any]) -> list[Any]:
    """The firings, each with `delivery_status` and the whole truth in `delivery_error`."""
    firings = [*firings]
    sent = [each for each in firings if each.delivered_to and not each.delivery_error]
    known = delivery.states({each.delivery_key: each.delivered_to for each in sent})
    for each in firings:
        refused = ("failed" if each.delivery_error else "", each.delivery_error)
        each.delivery_status, each.delivery_error = known.get(each.delivery_key, refused)
    return firings


def dependents(bot: Bot) -> Iterable[str]:
    return [f"The scheduled task {schedule} is deleted." for schedule in bot.schedules.all()]
