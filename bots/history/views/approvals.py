from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from bots.history import access
from bots.history.models import Approval
from bots.history.schemas import DenySchema
from bots.runtime import approvals
from monstrum.core.actor import Actor
from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import Invalid
from monstrum.core.pagination import page_of
from monstrum.core.schema import validate

_DECISIONS = {
    "approve": "Approved. The call runs once.",
    "conversation": "Approved, and allowed for the rest of the conversation.",
    "deny": "Denied. The call does not run.",
}


def waiting(actor: Actor) -> QuerySet[Approval]:
    return approvals.visible_approvals(actor).filter(
        status=Approval.Status.PENDING, expires_at__gt=timezone.now()
    )


def badge(actor: Actor) -> int:
    return waiting(actor).count()


def cards(actor: Actor, rows: Iterable[Approval]) -> list[dict[str, Any]]:
    """What `history/_approval.html` needs, for rows that came through `with_tasks`."""
    return [{"approval": row, "why_not": approvals.why_not(actor, row)} for row in rows]


def with_tasks(actor: Actor, rows: QuerySet[Approval]) -> QuerySet[Approval]:
    """The right to decide on a call is not the right to read its conversation."""
    readable = access.visible_tasks(actor).filter(pk=OuterRef("task"))
    return rows.select_related("task").annotate(readable=Exists(readable))


def index(request: ConsoleRequest) -> HttpResponse:
    actor, decided = request.actor, request.GET.get("show") == "decided"
    if decided:
        rows = approvals.visible_approvals(actor).exclude(status=Approval.Status.PENDING)
    else:
        rows = waiting(actor).order_by("id")  # New requests must not move the ones being read.
    page = page_of(request, with_tasks(actor, rows))
    context = {"page": page, "cards": cards(actor, page), "decided": decided}
    return render(request, "history/approvals.html", context)


def detail(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    actor = request.actor
    found = get_object_or_404(with_tasks(actor, approvals.visible_approvals(actor)), pk=pk)
    return render(request, "history/approval.html", cards(actor, [found])[0])


@require_POST
def decide(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    found = get_object_or_404(approvals.visible_approvals(request.actor), pk=pk)
    if (decision := request.POST.get("decision")) not in _DECISIONS:
        raise Invalid("Choose Approve or Deny.")
    approvals.decide(
        actor=request.actor,
        approval=found,
        approve=decision != "deny",
        for_conversation=decision == "conversation",
        **validate(DenySchema, {"note": request.POST.get("note", "")}),
    )
    messages.success(request, _DECISIONS[decision])
    back = request.POST.get("next", "")
    return redirect(
        back if back[:1] == "/" and url_has_allowed_host_and_scheme(back, None) else "approvals"
    )
