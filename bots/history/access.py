"""Who may read which conversations and tasks: their participants, and `history.view_all`."""

from django.db.models import Q, QuerySet

from bots.access import visible_bots
from bots.history.models import Conversation, Task
from monstrum.audit.models import Entry
from monstrum.core.actor import Actor


def _takes_part(actor: Actor, prefix: str = "") -> Q:
    joined = Conversation.participants.through.objects.filter(user=actor.user_id or 0)
    mine = Q(**{f"{prefix}user": actor.user_id or 0}) | Q(
        **{f"{prefix}pk__in": joined.values("conversation")}
    )
    return mine & Q(bot__in=visible_bots(actor))


def visible_conversations(actor: Actor) -> QuerySet[Conversation]:
    rows = Conversation.objects.filter(workspace=actor.workspace_id, deleted_at=None)
    return rows if actor.can("history.view_all") else rows.filter(_takes_part(actor))


def visible_tasks(actor: Actor) -> QuerySet[Task]:
    rows = Task.objects.filter(workspace=actor.workspace_id)
    return (
        rows if actor.can("history.view_all") else rows.filter(_takes_part(actor, "conversation__"))
    )


def timeline(task: Task) -> QuerySet[Entry]:
    """A task's timeline is its rows of the audit log."""
    return Entry.objects.filter(task_id=task.pk)
