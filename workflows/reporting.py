"""Hands the end of a run to whoever started it."""

from contextlib import suppress
from dataclasses import replace

from django.db import transaction

from bots.history.models import Task
from bots.runtime import tasks
from bots.schedules import firing
from bots.schedules.senders import Sender
from bots.tools import Output
from monstrum.core.errors import Refused
from monstrum.inbox.services import notify
from workflows.expressions import text_of
from workflows.models import Run

REPORT_TOOL = "workflows__result"
REPORT = "workflow_result"  # In an origin: the run that this task reports on.


def outcome(run: Run) -> Output:
    if run.status == Task.Status.COMPLETED:
        text = text_of(run.output) or f"The workflow {run.name} is done."
    else:
        verb = "failed at" if run.status == Task.Status.FAILED else "was cancelled."
        text = f"The workflow {run.name} {verb} {run.error}"
    failed = run.status != Task.Status.COMPLETED
    return Output(text, failed, run.tainted, {"workflow_run": str(run.pk)})


def outlives(run: Run, caller: Task) -> bool:
    """A person who typed a command has not withdrawn it by writing something else."""
    return run.trigger == "command" and caller.error == tasks.REPLACED


def report(run: Run) -> None:
    if run.trigger == "schedule":
        firing.settle(run.pk, run.status, outcome(run).text, run.error, tainted=run.tainted)
    elif run.call_id and run.caller_id:
        caller = Task.objects.select_for_update(no_key=True).get(pk=run.caller_id)
        if not caller.finished_at:
            tasks.deliver(run.call_id, outcome(run))
        elif outlives(run, caller) and not _answer_late(run, caller):
            _tell(run, outcome(run).text)
    elif run.status == Task.Status.FAILED and run.trigger == "webhook":
        _tell(run, run.error)  # Nobody is watching it.


def _answer_late(run: Run, caller: Task) -> bool:
    """A task of its own in the same conversation, which the chat shows like any other answer."""
    sender = replace(Sender(**run.sender), origin={**caller.origin, REPORT: str(run.pk)})
    with suppress(Refused), transaction.atomic():
        if caller.bot and not caller.conversation.deleted_at:
            # Under another name, or it would replace what the person is waiting for now.
            actor = replace(sender.actor(run.workspace_id, "workflow"), name=f"workflow {run.name}")
            sender.submit(
                actor,
                caller.bot,
                f"Result of {caller.instruction[:200]}",
                source=caller.source,
                conversation=caller.conversation,
                call=(REPORT_TOOL, {}),
            )
            return True
    return False


def _tell(run: Run, text: str) -> None:
    notify(
        run.workspace_id,
        f"workflow.{run.status}",
        f"The workflow {run.name}: {run.status}",
        text,
        user_id=run.user_id,
        permission="history.view_all",
        url=run.get_absolute_url(),
    )
