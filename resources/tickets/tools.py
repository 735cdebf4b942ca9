"""What bots do with tickets. A stranger's run reaches only that stranger's own."""

import hashlib
import json

from django.db import transaction
from django.db.models import QuerySet

from bots.history.models import Task
from bots.tools import Output, RunContext
from monstrum.core import limits
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, describe
from resources.tickets import services
from resources.tickets.models import Ticket
from resources.types import BoundCall, Operation, arguments

FOUND = 20
_LINE = {"type": "string", "maxLength": 200}

SEARCH = Operation(
    "search_tickets",
    "Find tickets that hold every word of the query, newest first. No query lists the latest.",
    arguments([], query=_LINE, status={"type": "string", "enum": Ticket.Status.values}),
    read_only=True,
)
DETAILS = Operation(
    "get_ticket_details",
    "Read a ticket, with its status and the team's answer.",
    arguments(["id"], id={"type": "integer", "minimum": 1, "maximum": 2**53}),
    read_only=True,
)
CREATE = Operation(
    "create_ticket",
    "Open a ticket for the team. Search first, so as not to open the same one twice.",
    arguments(
        ["title"],
        title=_LINE,
        description={"type": "string", "maxLength": services.MAX_CHARACTERS},
        contact={**_LINE, "description": "How to reach the requester, as they gave it."},
    ),
)


def owner_of(context: RunContext) -> str:
    """Who asks. Someone whom nothing identifies is known only within their conversation."""
    gateway, visit = context.origin.get("gateway", {}), context.origin.get("embed", {})
    if context.user_id and context.audience == "members":
        who = ["user", context.user_id]
    elif gateway.get("sender"):
        who = ["sender", gateway["id"], gateway["sender"]]
    elif visit.get("visitor"):
        who = ["visitor", visit["visitor"]]
    else:
        who = ["conversation", str(context.conversation_id)]
    return hashlib.sha256(json.dumps([context.workspace_id, *who]).encode()).hexdigest()


def _reachable(context: RunContext) -> QuerySet[Ticket]:
    rows = Ticket.objects.filter(workspace=context.workspace_id)
    return rows if context.audience == "members" else rows.filter(owner=owner_of(context))


def search(call: BoundCall) -> Output:
    given = call.arguments
    rows = services.search(
        _reachable(call.context), given.get("query", ""), given.get("status", "")
    )
    found = list(rows[: FOUND + 1])
    lines = [f"{ticket} ({ticket.status})" for ticket in found[:FOUND]]
    lines += ["There are more. Add a word to the query."] * (len(found) > FOUND)
    text = "\n".join(lines) or "No ticket matches."
    return Output(text, tainted=any(ticket.tainted for ticket in found))


def details(call: BoundCall) -> Output:
    ticket = _reachable(call.context).filter(pk=call.arguments["id"]).first()
    if ticket is None:
        return Output(f"There is no ticket #{call.arguments['id']}.", True, False)
    facts = {
        "Status": ticket.status,
        "Opened": f"{ticket.created_at:%Y-%m-%d} by {ticket.requester}",
        "Contact": ticket.contact,
        "Description": ticket.description,
        "The team's answer": ticket.answer,
    }
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    return Output("\n".join([str(ticket), *lines]), tainted=ticket.tainted)


def create(call: BoundCall) -> Output:
    try:
        return Output(f"Opened ticket #{_file(call).pk}.", tainted=False)
    except Invalid as error:
        return Output(f"No ticket was opened. {describe(error)}", True, False)


@transaction.atomic
def _file(call: BoundCall) -> Ticket:
    """A refusal rolls its counts back, so one sender cannot use up the allowance of all."""
    context, resource = call.context, call.binding.resource
    owner, config = owner_of(context), resource.config
    if not limits.allow(f"tickets/{resource.pk}/{owner}", config["tickets_per_hour"], 3600):
        raise Invalid("This requester has opened too many tickets. Try again in an hour.")
    # A visitor gets a new identity by clearing their browser.
    if context.audience != "members" and not limits.allow(
        f"tickets/{resource.pk}", config["public_tickets_per_day"], 24 * 3600
    ):
        raise Invalid("Too many tickets were opened today. Try again tomorrow.")
    task = Task.objects.get(pk=str(context.task_id))
    return services.file(
        Actor(context.workspace_id, context.bot.name, "bot", context.user_id),
        call.arguments,
        bot_id=context.bot.pk,
        requester=task.requester,
        owner=owner,
        tainted=context.tainted,
        task=task,
    )
