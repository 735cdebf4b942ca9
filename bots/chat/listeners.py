"""Tells open chats what the runtime does not announce on their topic."""

from bots.history.models import Approval, Conversation
from bots.runtime import hooks
from monstrum.core import live


def approval_changed(approval: Approval) -> None:
    """The request of a delegated task shows in each conversation up the chain."""
    task = approval.task
    while task.parent:
        task = task.parent
        event = {"type": "changed", "task": str(task.pk), "status": str(task.status), "asks": True}
        live.publish(hooks.topic(task.conversation_id), event)


def conversation_ended(conversation: Conversation) -> None:
    live.publish(hooks.topic(conversation.pk), {"type": "ended", "task": None, "status": ""})
