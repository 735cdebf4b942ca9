from django.http import HttpResponse
from django.shortcuts import render

from monstrum.audit import chain, exporting, reading
from monstrum.core.console import ConsoleRequest

PAGE = 50
_USUAL_ACTIONS = (
    *("approval", "bot", "binding", "budget", "credential", "model", "provider", "resource"),
    *("task", "task.failed", "tool", "tool.allowed", "tool.denied"),
)


def index(request: ConsoleRequest) -> HttpResponse:
    filters = reading.EntryFilter(
        request.GET, reading.visible_entries(request.actor), request=request
    )
    rows = filters.qs.order_by("-id") if filters.is_valid() else filters.qs.none()
    if (before := request.GET.get("before", "")).isdecimal() and len(before) < 19:
        rows = rows.filter(id__lt=before)
    found = list(rows[: PAGE + 1])
    bots = reading.subjects["bot"](request.actor).values_list("pk", "slug", "name")
    names = {pk: name for pk, _, name in bots}
    context = {
        "entries": [
            {**exporting.plain(row), "bot": names.get(row.bot_id), "readable": row.readable}
            for row in found[:PAGE]
        ],
        "older": found[PAGE - 1].pk if len(found) > PAGE else None,
        "errors": filters.errors,
        "filtered": any(request.GET.get(name) for name in filters.filters),
        "bots": bots,
        "actions": _USUAL_ACTIONS,
        "head": chain.head(),
    }
    return render(request, "audit/index.html", context)
