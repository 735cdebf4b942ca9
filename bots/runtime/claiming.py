"""Takes a task for this process, and loads what its run needs."""

from dataclasses import replace
from uuid import UUID

import msgspec
from django.db.models import Q, UUIDField
from django.utils import timezone

from bots.history.models import Conversation, Message, Task
from bots.models import Bot
from bots.runtime.capacity import Slot
from bots.runtime.state import Run
from bots.tools import RunContext
from monstrum.core import leases, prepared
from monstrum.core.prepared import Param, Select
from monstrum.providers.messages import Part, Text, ToolCall

_conversation_id = Param("conversation", UUIDField())
_task = Select(
    lambda: Task.objects.filter(pk=Param("task", UUIDField())).select_related("conversation")
)
_bot = Select(lambda: Bot.objects.filter(pk=Param("bot")).order_by()).derive(list)
_unfinished = Select(
    lambda: (
        Task.objects.filter(conversation=_conversation_id, finished_at=None)
        .order_by("id")
        .values_list("id", "status")
    )
)
_transcript = Select(
    lambda: (
        Message.objects.filter(conversation=_conversation_id, pk__gt=Param("after", UUIDField()))
        .filter(Q(task=None) | Q(task__superseded=False))
        .defer("data")
    )
)


def next_in_line(conversation_id: UUID) -> UUID | None:
    """A conversation runs one task at a time, oldest first. One that waits blocks nothing."""
    line = _unfinished(conversation=conversation_id)
    for wanted in (Task.Status.RUNNING, Task.Status.PENDING):
        for task_id, status in line:
            if status == wanted:
                return task_id
    return None


def current_bot(task: Task) -> Bot:
    """The task's bot as it is now. A deleted one counts as disabled."""
    gone = Bot(id=task.bot_id or 0, name=task.bot_name, status=Bot.Status.DISABLED)
    return next(iter(_bot(bot=task.bot_id or 0)), gone)


def refresh(run: Run) -> RunContext:
    """The run's context with the bot as it is now, for decisions."""
    return replace(run.context, bot=current_bot(run.task))


def claim(task_id: UUID, slot: Slot) -> Run | None:
    """Call inside a transaction. None when the task is held, waiting, over, or has to queue."""
    task = next(iter(_task(task=task_id)), None)
    if task is None or (task.lease_until and task.lease_until > timezone.now()):
        return None
    if next_in_line(task.conversation_id) != task.pk or not slot.take(task):
        return None
    seen = {"id": task.pk, "attempt": task.attempt, "status": task.status}
    taken = {
        "status": Task.Status.RUNNING,
        "attempt": task.attempt + 1,
        "lease_until": leases.expiry(),
        "recoveries": task.recoveries + (task.lease_until is not None),
    }
    if not prepared.update(Task, seen, taken):
        return None
    for name, value in taken.items():
        setattr(task, name, value)
    if task.started_at or task.conversation.kind != Conversation.Kind.TASK:
        # A result or another turn may have committed since the first read, and with it a taint.
        (task,) = _task(task=task_id)

    conversation = task.conversation
    rows = _transcript(
        conversation=conversation.pk, after=conversation.summary_through or UUID(int=0)
    )
    rows.sort(key=lambda row: row.task_id == task.pk)  # Others may have spoken while it waited.
    context = RunContext(
        workspace_id=task.workspace_id,
        bot=current_bot(task),
        task_id=task.pk,
        conversation_id=conversation.pk,
        user_id=task.user_id,
        source=task.source,
        kind=conversation.kind,
        mode=task.mode,
        audience=task.audience,
        tainted=conversation.tainted,
        instruction=task.instruction,
        origin=task.origin,
    )
    return Run(task, conversation, context, rows)


def open_turn(run: Run) -> None:
    """Move the task's instruction into the transcript."""
    task = run.task
    attached = msgspec.convert(task.attachments, list[Part])
    run.say("user", [Text(task.instruction), *(p for p in attached if not isinstance(p, ToolCall))])
    if task.mode == Task.Mode.TOOL:
        run.say("assistant", [part for part in attached if isinstance(part, ToolCall)])
    if task.tainted:
        run.taint()
    run.update(started_at=timezone.now(), attachments=[], bot_version=run.context.bot.version)
