"""Who may see which workflows, runs and steps."""

from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404

from monstrum.core.actor import Actor
from monstrum.core.text import storable
from workflows.models import Run, Step, Workflow


def in_workspace(actor: Actor) -> QuerySet[Workflow]:
    return Workflow.objects.filter(workspace=actor.workspace_id)


def visible_workflows(actor: Actor) -> QuerySet[Workflow]:
    rows = in_workspace(actor)
    if actor.can("workflows.manage"):
        return rows
    return rows.filter(status=Workflow.Status.ACTIVE) if may_run(actor) else rows.none()


def get_workflow(actor: Actor, name: str) -> Workflow:
    return get_object_or_404(visible_workflows(actor), name=name)


def may_run(actor: Actor) -> bool:
    return actor.can("workflows.run") or actor.can("workflows.manage")


def visible_runs(actor: Actor) -> QuerySet[Run]:
    """One's own, and for an approver those that ask for an approval."""
    rows = Run.objects.filter(workspace=actor.workspace_id)
    if actor.can("history.view_all"):
        return rows
    mine = Q(user=actor.user_id or 0) if may_run(actor) else Q(pk=None)
    if actor.can("approvals.decide"):
        mine |= Q(pk__in=Step.objects.filter(type="approval", tries__gt=0).values("run"))
    return rows.filter(mine)


def sees_data(actor: Actor, run: Run) -> bool:
    """Someone who only approves sees the question, not what the other nodes handled."""
    return actor.can("history.view_all") or (may_run(actor) and run.user_id == actor.user_id)


def pending_approvals(actor: Actor) -> QuerySet[Step]:
    rows = Step.objects.filter(
        run__workspace=actor.workspace_id, type="approval", finished_at=None, retrying=False
    )
    return rows.select_related("run") if actor.can("approvals.decide") else rows.none()


def can_steer(actor: Actor, run: Run) -> bool:
    return actor.can("workflows.manage") or (may_run(actor) and run.user_id == actor.user_id)


def visible_steps(actor: Actor, run: Run, node: str = "") -> QuerySet[Step]:
    rows = run.steps.all() if sees_data(actor, run) else run.steps.filter(type="approval")
    return rows.filter(node=storable(node)) if node else rows
