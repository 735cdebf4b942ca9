"""Deciding on held calls. The run itself uses an approval, once, when it resumes."""

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from bots.access import visible_bots
from bots.history.models import Approval, Conversation, Task
from bots.runtime import hooks
from monstrum.audit import log as audit
from monstrum.core import work
from monstrum.core.actor import Actor
from monstrum.core.errors import Refused
from monstrum.core.text import storable

Status = Approval.Status


def visible_approvals(actor: Actor) -> QuerySet[Approval]:
    """An approver sees those of the bots that are open to them; anyone else, their own."""
    rows = Approval.objects.filter(workspace=actor.workspace_id, task__bot__in=visible_bots(actor))
    return rows if actor.can("approvals.decide") else rows.filter(task__user=actor.user_id or 0)


def why_not(actor: Actor, approval: Approval) -> str:
    """Why this actor cannot approve it. Empty when they can."""
    if not actor.can("approvals.decide"):
        return "Approving needs the permission approvals.decide."
    if approval.forbid_self and approval.task.user_id == actor.user_id:
        return "This binding does not let you approve your own request. Ask another approver."
    return ""


def holds_up(task: Task) -> bool:
    """Whether the task, or one that works for it, waits for an approval."""
    level = [task.pk]
    while level:
        if Approval.objects.filter(task__in=level, status=Status.PENDING).exists():
            return True
        level = [*Task.objects.filter(parent__in=level).values_list("pk", flat=True)]
    return False


@transaction.atomic
def decide(
    *,
    actor: Actor,
    approval: Approval,
    approve: bool,
    for_conversation: bool = False,
    note: str = "",
) -> Approval:
    actor.require("approvals.decide")
    if not visible_approvals(actor).filter(pk=approval.pk).exists():
        raise PermissionDenied("This request belongs to a bot that is not open to you.")
    if approve and (reason := why_not(actor, approval)):
        raise PermissionDenied(reason)
    if approve and for_conversation and not approval.waivable:
        raise Refused(
            "This call needs approval each time, so it cannot be allowed for the conversation."
        )
    if approval.expires_at <= timezone.now() or not _close(
        actor, approval, Status.APPROVED if approve else Status.DENIED, storable(note)[:1000]
    ):
        approval.refresh_from_db()
        state = Status.EXPIRED if approval.status == Status.PENDING else approval.status
        raise Refused(f"This request is already {state}.")
    if approve and for_conversation:
        conversation = Conversation.objects.select_for_update(no_key=True).get(
            pk=approval.task.conversation_id
        )
        conversation.allowed_tools = [*conversation.allowed_tools, approval.tool]
        conversation.save(update_fields=["allowed_tools"])
        ids = {"bot_id": approval.task.bot_id, "task_id": approval.task_id}
        audit.record(actor, "approval.extended", approval.tool, **ids)  # type: ignore[arg-type]
    return approval


def expire(approvals: QuerySet[Approval]) -> None:
    for approval in approvals.filter(status=Status.PENDING).select_related("task"):
        with transaction.atomic():
            _close(Actor.system(approval.workspace_id), approval, Status.EXPIRED)


def expire_overdue() -> None:
    expire(Approval.objects.filter(expires_at__lte=timezone.now()))


def resume(task: Task) -> None:
    """Lock the task, and make it runnable if it waits. A running one looks before it waits."""
    rows = Task.objects.filter(pk=task.pk)
    rows.update(attempt=F("attempt"))
    if rows.filter(status=Task.Status.WAITING).update(status=Task.Status.PENDING):
        task.status = Task.Status.PENDING
        work.wake("task", task.pk)
    hooks.announce(task)


def _close(actor: Actor, approval: Approval, status: Status, note: str = "") -> bool:
    resume(approval.task)
    values = {
        "status": status,
        "decided_by": actor.name,
        "decided_at": timezone.now(),
        "note": note,
    }
    if not Approval.objects.filter(pk=approval.pk, status=Status.PENDING).update(**values):
        return False
    for name, value in values.items():
        setattr(approval, name, value)
    payload = {
        "approval": approval.pk,
        "call": approval.message_id,
        "arguments": approval.arguments,
        "note": note,
    }
    audit.record(
        actor,
        f"approval.{status}",
        approval.tool,
        payload,
        bot_id=approval.task.bot_id,
        task_id=approval.task_id,
    )
    for listener in hooks.approval_closed.values():
        listener(approval)
    return True
