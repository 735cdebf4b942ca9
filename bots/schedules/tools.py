"""The tools with which a bot keeps its own schedules, while its switch is on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from bots.models import Bot
from bots.schedules import delivery, services, timing
from bots.schedules.models import Schedule
from bots.schedules.senders import Sender
from bots.tools import Call, Grant, Offer, Output, RunContext, Tool, alias
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.errors import Invalid, Refused, describe
from monstrum.workspaces.access import limits_of

MAX_SCHEDULES = 10
MIN_MINUTES = 15


class SelfScheduling(Grant):
    label = "the bot's switch for its own scheduled tasks"
    summary = f"At most {MAX_SCHEDULES} schedules, each at least {MIN_MINUTES} minutes apart."
    trusted = True

    async def execute(self, call: Call) -> Output:
        try:
            return await db(_perform, call)
        except (Invalid, Refused) as error:
            return Output(describe(error), is_error=True)


@transaction.atomic
def _perform(call: Call) -> Output:
    context = call.context
    sender = Sender.behind(context)
    actor = sender.actor(context.workspace_id, "bot")
    made = Schedule.objects.filter(workspace=context.workspace_id, bot=context.bot, self_made=True)
    # What one person asked for is not shown to another, nor deleted for them.
    mine = made.filter(sender__user_id=actor.user_id or 0)
    if call.tool.operation == "create_schedule":
        return _create(call, sender, actor, made)
    if call.tool.operation == "list_schedules":
        lines = [f"{each}: {_when(each)}\n  {each.instruction}" for each in mine]
        tainted = any(each.sender["tainted"] for each in mine)
        return Output("\n".join(lines) or "There are none.", tainted=tainted)
    if not (schedule := mine.filter(name__iexact=call.arguments["name"].strip()).first()):
        raise Refused("You made no schedule of that name for this person. List them first.")
    services.delete_schedule(actor=actor, schedule=schedule)
    return Output(f"Deleted {schedule}.")


def _create(call: Call, sender: Sender, actor: Actor, made: QuerySet[Schedule]) -> Output:
    bot = Bot.objects.select_for_update(no_key=True).get(pk=call.context.bot.pk)  # For the count.
    if made.count() >= MAX_SCHEDULES:
        raise Refused(f"A bot can keep {MAX_SCHEDULES} schedules of its own. Delete one first.")
    values = services.clean(actor, bot, None, call.arguments)
    if timing.shortest_gap(values["cron"]) < MIN_MINUTES:
        raise Invalid({"cron": f"Leave at least {MIN_MINUTES} minutes between two runs."})
    limits = {key: value for key, value in sender.origin.items() if key == "delegation"}
    limits |= limits_of(actor)
    values |= {
        "sender": replace(sender, name=actor.name, origin=limits).stored,
        "self_made": True,
        "deliver_to": delivery.inbox_of(actor.name),
    }
    schedule = services.store(actor, Schedule(workspace_id=actor.workspace_id, bot=bot), values)
    return Output(f"Created {schedule}: {_when(schedule)} Results go to {actor.name}'s inbox.")


def _when(schedule: Schedule) -> str:
    moment = schedule.next_run_at
    state = f"Next run: {moment:%Y-%m-%d %H:%M} UTC" if moment else "Disabled"
    return f"{schedule.description}. {state}."


def _tool(operation: str, description: str, read_only: bool = False, **texts: str) -> Tool:
    schema: dict[str, Any] = {
        "type": "object",
        "properties": {k: {"type": "string", "description": v} for k, v in texts.items()},
        "required": [*texts],
        "additionalProperties": False,
    }
    name = alias("self", operation)
    return Tool(name, "schedules", operation, description, schema, read_only)


_GRANTS = [SelfScheduling()]
_TOOLS = [
    _tool(
        "create_schedule",
        "Have a task sent to you again and again, at times given by a cron expression.",
        name="A short name.",
        cron="Five fields, such as 0 9 * * 1-5.",
        timezone="An IANA name, such as Asia/Shanghai or UTC. Ask if you do not know theirs.",
        instruction="The whole task. It runs without this conversation.",
    ),
    _tool("list_schedules", "List the schedules that you made for this person.", read_only=True),
    _tool("delete_schedule", "Delete a schedule that you made.", name="Its name."),
]
_OFFERS = {tool.name: Offer(tool, _GRANTS) for tool in _TOOLS}


def offers(context: RunContext) -> Mapping[str, Offer]:
    """Only for a member's own request: scheduled work cannot schedule more."""
    wanted = context.bot.self_scheduling and context.user_id
    return _OFFERS if wanted and not context.origin.keys() & {"schedule", "workflow"} else {}
