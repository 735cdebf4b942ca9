"""The ways in which a run ends. Each returns None, the step that follows the last."""

import logging

from django.utils import timezone

from bots.history.models import Conversation, Message, Task
from bots.runtime import approvals, asking, claiming, hooks, toolcalls
from bots.runtime.state import Ask, Run, Step
from monstrum.core import prepared, work
from monstrum.core.text import shorten
from monstrum.providers.messages import ModelError, Reply, Text

logger = logging.getLogger(__name__)
_finished = logging.getLogger("monstrum.tasks")

_UNEXPECTED = "The task failed unexpectedly. The server's log says why."
_FINDINGS = 5
_FINDING_CHARACTERS = 1000
_EMPTY = {
    "length": "The model reached its output limit before it answered. Raise Max output tokens.",
    "refusal": "The model refused to answer.",
    "stop": "The model gave an empty answer. Try again, or choose another model.",
}


def conclude(run: Run, reply: Reply) -> Step:
    if not (text := reply.message.text).strip():
        return fail(run, _EMPTY[reply.finish])
    note = "The answer was cut off at the output limit." if reply.finish == "length" else ""
    return _finish(run, Task.Status.COMPLETED, text, note)


def hand_back(run: Run) -> Step:
    """End a task that was one tool call with that call's result."""
    result = toolcalls.result_of(run.transcript[-1])
    if result.is_error:
        return fail(run, result.text)
    return _finish(run, Task.Status.COMPLETED, result.text, "")


def end_with(run: Run, text: str) -> Step:
    run.say("assistant", [Text(text)])
    return _finish(run, Task.Status.COMPLETED, text, "")


def fail(run: Run, error: str, cut: Ask | None = None) -> Step:
    return _finish(run, Task.Status.FAILED, _keep_draft(run, cut), error)


def crash(run: Run) -> Step:
    """Call while handling the exception."""
    logger.exception("Task %s failed", run.task.pk)
    return fail(run, _UNEXPECTED)


def stop_at_limit(run: Run, reason: str) -> Step:
    """End the run, and keep what it found in its output."""
    rows = run.own_messages()
    said = [row.neutral.text for row in rows if row.role == "assistant"]
    results = [toolcalls.result_of(row) for row in rows if row.role == "tool"]
    found = [
        f"{result.name}:\n\n    "
        + shorten(result.text, _FINDING_CHARACTERS).replace("\n", "\n    ")
        for result in results
        if not result.is_error
    ]
    kept = [*filter(None, said), *(["Found so far:", *found[-_FINDINGS:]] if found else [])]
    return _finish(run, Task.Status.FAILED, "\n\n".join([reason, *kept]), reason)


def time_out(run: Run) -> None:
    with run.recording():
        _keep_draft(run, _interrupt(run))
        stop_at_limit(run, f"Request timed out after {run.context.bot.timeout_seconds} s.")


def give_up(run: Run) -> None:
    """After an unexpected error, which has been logged."""
    with run.recording():
        _interrupt(run)
        fail(run, _UNEXPECTED)


def let_go(run: Run) -> None:
    """The task was cancelled or taken over, or this process stops. What was spent still counts."""
    with run.recording(fenced=False):
        mine = Task.objects.filter(pk=run.task.pk, attempt=run.task.attempt)
        mine.update(lease_until=None, active_seconds=run.active_seconds)
        cut = _interrupt(run)
        run.task.refresh_from_db(fields=["status", "error", "finished_at"])
        if mine.filter(status=Task.Status.CANCELLED).exists() and (text := _keep_draft(run, cut)):
            mine.update(output=text)


def after_finish(task: Task) -> None:
    """What follows any end of a task, in the same transaction."""
    facts = {
        "task": str(task.pk),
        "bot": task.bot_name,
        "source": task.source,
        "tokens": task.tokens,
    }
    _finished.info("Task %s %s", task.pk, task.status, extra=facts)
    for listener in hooks.task_finished.values():
        listener(task)
    if task.conversation.kind != Conversation.Kind.TASK:
        prepared.update(
            Conversation,
            {"id": task.conversation_id},
            {"last_active_at": task.finished_at, "counted": task.conversation.counted},
        )
        pass_on(task)


def pass_on(task: Task) -> Step:
    """Wake the message that was queued behind this one."""
    if following := claiming.next_in_line(task.conversation_id):
        work.wake("task", following)
    return None


def _finish(run: Run, status: Task.Status, output: str, error: str) -> Step:
    run.update(
        status=status, output=output, error=error, finished_at=timezone.now(), lease_until=None
    )
    run.log(f"task.{status}", error=error, ms=round(run.active_seconds * 1000))
    run.flush()
    if any(row.state == Message.State.ASKING for row in toolcalls.open_rows(run)):
        approvals.expire(run.task.approvals.all())
    after_finish(run.task)
    return None


def _interrupt(run: Run) -> Ask | None:
    if ask := run.asking:
        asking.record_failure(
            run, ask, ModelError("The call was interrupted.", billed=bool(ask.started))
        )
    return ask


def _keep_draft(run: Run, cut: Ask | None) -> str:
    """What the model had written when it was cut off stays in the transcript."""
    text = "".join(cut.text) if cut and cut.purpose == "answer" else ""
    if cut and text:
        run.say("assistant", [Text(text)], cut.message_id)
    return text
