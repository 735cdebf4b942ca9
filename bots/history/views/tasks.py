import zlib
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from bots.history import access, timeline
from bots.history.filters import TaskFilter
from bots.history.models import Task
from bots.history.schemas import InstructionSchema
from bots.history.views import approvals
from bots.pages import open_tab, render_tab
from bots.runtime import tasks
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of

EVENTS_AT_ONCE = 200
_AFTERMATH = timedelta(seconds=10)  # A cancelled run still records what it had spent.


def history(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, "bot-history")
    filters = TaskFilter(request.GET, access.visible_tasks(request.actor).filter(bot=bot))
    page = page_of(request, filters.qs.defer("output", "attachments", "plan"))
    context = {
        "page": page,
        "statuses": Task.Status.choices,
        "filtered": any(request.GET.get(name) for name in filters.filters),
        "live": any(not each.finished_at for each in page),
    }
    return render_tab(request, bot, "bot-history", "history/tab.html", context)


def create(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, "bot-history")
    form = Form(request, InstructionSchema())

    def start(data: dict[str, Any]) -> Task:
        instruction = data["instruction"].replace("\r\n", "\n")
        return tasks.submit(actor=actor, bot=bot, instruction=instruction, source="console")

    if started := form.submit(start):
        return redirect("task", started.pk)
    return render_tab(request, bot, "bot-history", "history/new.html", {"form": form})


def task(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    found = _get(request, pk)
    return render(request, "history/task.html", {**_state(request, found), **_events(found, 0)})


def events(request: ConsoleRequest, pk: UUID, seen: int, last: int) -> HttpResponse:
    """What has changed since the page had `seen` events, the newest of them `last`."""
    found = _get(request, pk)
    if access.timeline(found).filter(id__lte=last).count() != seen:
        return HttpResponseClientRefresh()  # An entry with an earlier id committed later.
    context = {"task": found, **_events(found, seen, last)}
    if "state" in request.GET:  # A nested timeline asks for none.
        context.update(_state(request, found))
        context["changed"] = context["state"] != request.GET["state"]
    return render(request, "history/_update.html", context)


def model_request(request: ConsoleRequest, pk: UUID, entry: int) -> HttpResponse:
    found = _get(request, pk)
    asked = get_object_or_404(access.timeline(found), pk=entry, action="model.request")
    return render(request, "history/_request.html", {"sent": timeline.request_of(found, asked)})


@require_POST
def cancel(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    tasks.cancel(actor=request.actor, task=_get(request, pk))
    return redirect("task", pk)


@require_POST
def retry(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    return redirect("task", tasks.retry(actor=request.actor, task=_get(request, pk)).pk)


def _get(request: ConsoleRequest, pk: UUID) -> Task:
    return get_object_or_404(access.visible_tasks(request.actor).select_related("bot"), pk=pk)


def _state(request: ConsoleRequest, found: Task) -> dict[str, Any]:
    """Everything above the timeline. It is drawn again only when `state` differs."""
    actor = request.actor
    delegated = timeline.descendants(actor, found)
    family = [found, *(child for _, child in delegated)]
    asking = approvals.waiting(actor).filter(task__in=family).order_by("id")
    cards = approvals.cards(actor, approvals.with_tasks(actor, asking))
    facts = [(each.pk, each.status, each.tokens, each.plan) for each in family]
    parents = access.visible_tasks(actor).filter(pk=found.parent_id) if found.parent_id else ()
    return {
        "task": found,
        "parent": next(iter(parents), None),
        "delegated": delegated,
        "cards": cards,
        "state": str(zlib.crc32(repr([facts, [card["approval"].pk for card in cards]]).encode())),
    }


def _events(found: Task, seen: int, last: int = 0) -> dict[str, Any]:
    entries = list(access.timeline(found).filter(id__gt=last)[:EVENTS_AT_ONCE])
    return {
        "events": [timeline.Event(entry) for entry in entries],
        "trigger": timeline.trigger(found),
        "seen": seen + len(entries),
        "last": entries[-1].pk if entries else last,
        "more": len(entries) == EVENTS_AT_ONCE,
        "live": not found.finished_at or timezone.now() - found.finished_at < _AFTERMATH,
    }
