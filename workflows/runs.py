"""Starting runs, and acting on them from outside."""

import json
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.utils import timezone

from bots.access import can_use
from bots.history.models import Task
from bots.schedules import delivery
from bots.schedules.senders import Sender
from monstrum.audit import log as audit
from monstrum.core import work
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused, at
from monstrum.core.text import storable, storable_json
from workflows import engine, graph, reporting, shapes, stepping
from workflows.access import can_steer, may_run
from workflows.expressions import MAX_VALUE, text_of
from workflows.models import Run, Step, Workflow
from workflows.nodes.base import NEXT, Done
from workflows.nodes.tasks import find_bot

MAX_NESTING = 3
CHAIN = "workflow_chain"  # In an origin: the workflows that led to this task, outermost first.


@transaction.atomic
def start_by_hand(*, actor: Actor, workflow: Workflow, given: Any) -> Run:
    run = start(actor, Sender.of(actor), workflow, given, trigger=actor.via)
    work.wake(engine.JOB, run.pk)
    return run


def start(actor: Actor, sender: Sender, workflow: Workflow, given: Any, **fields: Any) -> Run:
    """Store a run in the caller's transaction. `actor` is the sender, with their present rights."""
    if workflow.status != Workflow.Status.ACTIVE:
        raise Refused(f"The workflow {workflow} is not active. Activate it first.")
    _require_rights(actor, sender, workflow)
    chain = [*sender.origin.get(CHAIN, ()), workflow.pk]
    if workflow.pk in chain[:-1]:
        raise Refused(f"The workflow {workflow} cannot start itself.")
    if len(chain) > MAX_NESTING:
        raise Refused(f"Workflows can start each other only {MAX_NESTING} deep.")
    with at("input"):
        if not isinstance(given, dict):
            raise Invalid("The input must be a JSON object.")
        if len(text_of(given)) > MAX_VALUE:
            raise Invalid(f"The input can have {MAX_VALUE:,} characters at most.")
        values = shapes.clean_input(workflow.inputs, storable_json(given))
    run = Run.objects.create(
        workspace_id=workflow.workspace_id,
        workflow=workflow,
        name=workflow.name,
        version=workflow.version,
        definition=json.dumps(workflow.nodes),
        sender=sender.adding(**{CHAIN: chain}).stored,
        user_id=sender.user_id,
        input=values,
        **fields,
    )
    facts = {"run": run.pk, "version": run.version, "trigger": run.trigger, "input": values}
    audit.record(actor, "workflow_run.started", workflow, facts)
    return run


def _require_rights(actor: Actor, sender: Sender, workflow: Workflow) -> None:
    """Refuse now what would otherwise fail half way. Each node checks again."""
    if sender.stranger:
        return  # A binding for everyone let them in, and they get only what everyone is granted.
    if not (sender.guest_of or may_run(actor)):
        raise Refused(f"{actor.name} needs the permission workflows.run.")
    for slug in sorted({node["bot"] for node in workflow.nodes if "bot" in node}):
        bot = find_bot(actor.workspace_id, slug)
        if not (bot and can_use(actor, bot)):
            raise Refused(f"{workflow} uses the bot {slug}, which {actor.name} cannot use.")


def _require_steering(actor: Actor, run: Run) -> None:
    if not can_steer(actor, run):
        raise PermissionDenied("Only whoever started a run, or a workflow manager, can do that.")


@transaction.atomic
def cancel(*, actor: Actor, run: Run) -> Run:
    _require_steering(actor, run)
    if not abort(actor, run, f"Cancelled by {actor.name}."):
        raise Refused(f"The run is already {run.status}.")
    return run


def abort(actor: Actor, run: Run, reason: str) -> bool:
    """Cancel a run and its tasks, in the caller's transaction. The caller has checked the right."""
    board = engine.take_over(run)
    if run.finished_at:
        return False
    board.actor = actor
    engine.wind_up(board, Task.Status.CANCELLED, reason)
    return True


def caller_finished(task: Task) -> None:
    """A task that ends early takes the runs that it waited for with it."""
    if task.status != Task.Status.COMPLETED:
        for run in Run.objects.filter(caller=task, finished_at=None):
            if not reporting.outlives(run, task):
                actor = Actor(task.workspace_id, task.bot_name, "bot", task.user_id)
                abort(actor, run, f"The task that started it ended. {task.error}")


@transaction.atomic
def retry(*, actor: Actor, run: Run) -> Run:
    """Go on from the failed node, with the same version and rights. Finished steps are kept."""
    _require_steering(actor, run)
    if Sender(**run.sender).exceeds_token(actor) and not actor.can("workflows.manage"):
        raise PermissionDenied(
            "This run has more rights than the token, which therefore needs workflows.manage."
        )
    board = engine.take_over(run)
    if run.status != Task.Status.FAILED:
        raise Refused(f"The run is {run.status}. Only a failed one can be retried.")
    if not run.workflow or run.workflow.status != Workflow.Status.ACTIVE:
        raise Refused(f"The workflow {run.name} is not active.")
    undone = (Step.Status.FAILED, Step.Status.CANCELLED)
    again = run.steps.filter(status__in=undone, port="", closed=False)
    now = timezone.now()
    for step in again:
        node = board.graph.nodes[step.node]
        if step.begun:  # A loop goes on with the items that it has.
            limit = node.get("timeout_seconds")
            step.status, step.wake_at = (
                Step.Status.RUNNING,
                limit and now + timedelta(seconds=limit),
            )
        else:
            step.status, step.retrying, step.wake_at = Step.Status.WAITING, True, now
        step.tries, step.error, step.task, step.finished_at = 0, "", None, None
        board.save(step)
    Run.objects.filter(pk=run.pk).update(
        status=Task.Status.PENDING, error="", finished_at=None, caller=None, call_id=None
    )
    board.log("workflow_run.retried", actor)
    run.refresh_from_db()
    return run


@transaction.atomic
def decide(*, actor: Actor, run: Run, step: Step, approve: bool, note: str = "") -> None:
    actor.require("approvals.decide")
    board = engine.take_over(run)
    asking = board.open.get((step.node, step.item))
    if not (asking and asking.type == "approval" and asking.wake_at and not asking.retrying):
        raise Refused("This step is not waiting for an approval.")
    if asking.wake_at <= timezone.now():
        raise Refused("This request has expired.")
    board.actor, note = actor, storable(note)[:1000]
    port = "approved" if approve else "denied"
    board.log(f"workflow_step.{port}", node=step.node, question=step.input, note=note)
    if approve or (step.node, port) in board.graph.used:
        answer = {"approved": approve, "by": actor.name, "note": note}
        stepping.finish(board, asking, Done(answer, port))
    else:
        stepping.fail(board, asking, f"{actor.name} did not approve. {note}".strip(), final=True)


def with_deliveries(run: Run, steps: Iterable[Any]) -> list[Any]:
    """The steps. One that sent a message gets `delivery`: its state and its error."""
    steps, nodes = [*steps], graph.load(run.definition).nodes
    sent = {s.delivery_key: s for s in steps if s.type == "notify" and s.port == NEXT}
    for key, state in delivery.states({k: nodes[s.node]["to"] for k, s in sent.items()}).items():
        sent[key].delivery = state
    return steps
