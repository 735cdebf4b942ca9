"""Starting and ending conversations."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from bots.history.models import Conversation, Message, Task
from bots.models import Bot
from bots.runtime import hooks
from monstrum.audit import log as audit
from monstrum.core import live, prepared
from monstrum.core.actor import Actor
from monstrum.core.text import storable
from monstrum.providers import messages as neutral

TITLE_CHARACTERS = 80


def title_from(text: str) -> str:
    return " ".join(storable(text[: 4 * TITLE_CHARACTERS]).split())[:TITLE_CHARACTERS]


def start(
    *, actor: Actor, bot: Bot, source: str, kind: str = "session", **fields: Any
) -> Conversation:
    """`fields` are other columns, such as `title`, `tainted` or `instructions`."""
    conversation = Conversation(
        workspace_id=actor.workspace_id,
        bot=bot,
        user_id=actor.user_id,
        source=source,
        kind=kind,
        **fields,
    )
    prepared.insert(conversation)
    return conversation


def add_messages(conversation: Conversation, messages: Sequence[neutral.Message]) -> None:
    """Put messages into the transcript that no task wrote: an opener, a report, earlier turns."""
    rows = [Message(conversation=conversation, role=message.role) for message in messages]
    for row, message in zip(rows, messages, strict=True):
        row.set_parts(message.parts)
    Message.objects.bulk_create(rows)
    if conversation.kind != Conversation.Kind.TASK:
        live.publish(hooks.topic(conversation.pk), {"type": "changed", "task": None, "status": ""})


@transaction.atomic
def end(*, actor: Actor, conversation: Conversation) -> None:
    """Close a session. Its transcript stays, and another message reopens it."""
    now = timezone.now()
    if Conversation.objects.filter(pk=conversation.pk, ended_at=None).update(ended_at=now):
        conversation.ended_at = now
        audit.record(actor, "conversation.ended", conversation.pk, bot_id=conversation.bot_id)
        for listener in hooks.conversation_ended.values():
            listener(conversation)


def end_idle() -> None:
    cutoff = timezone.now() - timedelta(seconds=settings.IDLE_SECONDS)
    busy = Task.objects.filter(finished_at=None).values("conversation")
    idle = Conversation.objects.filter(ended_at=None, last_active_at__lt=cutoff).exclude(
        kind="task"
    )
    for conversation in idle.exclude(pk__in=busy)[:100]:
        end(actor=Actor.system(conversation.workspace_id), conversation=conversation)
