"""Every write to tickets."""

from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from rest_framework import serializers

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.schema import ModelSchema, Text, validate
from monstrum.core.text import storable
from monstrum.inbox.services import notify
from resources.tickets.models import Ticket

PERMISSION = "tickets.manage"
MAX_CHARACTERS = 10_000


class TicketSchema(ModelSchema):
    description = Text(rows=6, max_length=MAX_CHARACTERS)
    answer = Text(
        max_length=MAX_CHARACTERS, help_text="A bot tells it to the requester when they ask."
    )
    conversation = serializers.UUIDField(
        source="task.conversation_id", read_only=True, allow_null=True
    )

    class Meta:
        model = Ticket
        read_only_fields = ["requester", "task", "created_at"]
        fields = [
            "id",
            "title",
            "description",
            "contact",
            "status",
            "answer",
            "conversation",
            *read_only_fields,
        ]
        extra_kwargs = {"contact": {"style": {"width": 8}}, "status": {"style": {"width": 4}}}


def managed(actor: Actor) -> QuerySet[Ticket]:
    actor.require(PERMISSION)
    return Ticket.objects.filter(workspace=actor.workspace_id).select_related("task")


def search(rows: QuerySet[Ticket], words: str, status: str = "") -> QuerySet[Ticket]:
    """Those that have each word in their title, description or answer."""
    for word in storable(words).split()[:10]:
        rows = rows.filter(
            Q(title__icontains=word) | Q(description__icontains=word) | Q(answer__icontains=word)
        )
    return rows.filter(status=storable(status)) if status else rows


@transaction.atomic
def file(actor: Actor, data: Any, *, bot_id: int | None = None, **facts: Any) -> Ticket:
    """Open a ticket and announce it. The caller has checked the right."""
    ticket = Ticket(workspace_id=actor.workspace_id, **{"requester": actor.name[:200], **facts})
    audit.save(actor, "ticket", ticket, validate(TicketSchema, data), bot_id=bot_id)
    notify(
        actor.workspace_id,
        "ticket.created",
        f"New ticket {ticket}",
        permission=PERMISSION,
        bot_id=bot_id,
        url=reverse("ticket", args=[ticket.pk]),
    )
    return ticket


@transaction.atomic
def save_ticket(*, actor: Actor, ticket: Ticket | None, data: Any) -> Ticket:
    actor.require(PERMISSION)
    if ticket is None:
        return file(actor, data)
    audit.save(actor, "ticket", ticket, validate(TicketSchema, data, ticket))
    return ticket


@transaction.atomic
def delete_ticket(*, actor: Actor, ticket: Ticket) -> None:
    actor.require(PERMISSION)
    audit.delete(actor, "ticket", ticket)
