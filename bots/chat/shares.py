"""Public, read-only links to a conversation."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from bots.chat import services, transcript
from bots.chat.models import Share
from bots.chat.schemas import NewShareSchema
from bots.history.models import Conversation
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Refused
from monstrum.core.schema import validate


def working() -> QuerySet[Share]:
    return Share.objects.filter(conversation__deleted_at=None)


def visible(actor: Actor) -> QuerySet[Share]:
    """People can take back what they published, even after they lose the bot."""
    rows = working().filter(conversation__workspace=actor.workspace_id).defer("snapshot")
    if not actor.can("history.view_all"):
        chats = actor.can("bots.view") or actor.can("bots.manage")  # A token may have neither.
        rows = rows.filter(conversation__user=actor.user_id or 0) if chats else rows.none()
    return rows.select_related("conversation__user")


@transaction.atomic
def create(*, actor: Actor, conversation: Conversation, data: dict[str, Any]) -> Share:
    services.require_own(actor, conversation)
    details = validate(NewShareSchema, data)["tool_details"]
    if not transcript.shown_tasks(conversation).exclude(finished_at=None).exists():
        raise Refused("There is nothing to share until the bot has answered.")
    share = Share.objects.create(
        conversation=conversation,
        title=conversation.title,
        bot_name=str(conversation.bot),
        tool_details=details,
        snapshot=transcript.snapshot(conversation, details=details),
    )
    payload = {"conversation": conversation.pk, "tool_details": details}
    audit.record(actor, "share.created", share, payload, bot_id=conversation.bot_id)
    return share


@transaction.atomic
def revoke(*, actor: Actor, share: Share) -> None:
    if share.conversation.user_id != actor.user_id:
        actor.require("bots.manage")
    audit.delete(actor, "share", share, bot_id=share.conversation.bot_id)
