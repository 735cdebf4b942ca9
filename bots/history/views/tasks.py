from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from bots.history import access
from bots.history.views import approvals
from bots.pages import open_tab, render_tab
from bots.runtime import tasks
from monstrum.core.console import ConsoleRequest
from monstrum.core.pagination import page_of


def history(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, "bot-history")
    page = page_of(request, access.visible_tasks(request.actor).filter(bot=bot))
    return render_tab(request, bot, "bot-history", "history/tab.html", {"page": page})


def task(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    found = get_object_or_404(access.visible_tasks(request.actor), pk=pk)
    asking = approvals.with_tasks(
        request.actor, approvals.waiting(request.actor).filter(task=found)
    )
    return render(
        request,
        "history/task.html",
        {
            "task": found,
            "entries": access.timeline(found),
            "cards": approvals.cards(request.actor, asking),
        },
    )


@require_POST
def cancel(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    tasks.cancel(
        actor=request.actor, task=get_object_or_404(access.visible_tasks(request.actor), pk=pk)
    )
    return redirect("task", pk)
