"""The Memory tab."""

from typing import Any

from django.contrib import messages
from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_POST

from bots.models import Bot
from bots.pages import open_tab, render_tab
from memory import entries, selection, services
from memory.models import Memory
from memory.places import Place
from memory.schemas import EntryVersionSchema, MemoryEntrySchema, MemoryPolicySchema
from memory.targets import Targets
from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import Invalid
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of
from monstrum.core.schema import validate

TAB = "bot-memory"
_FACTS = ["content", "category", "importance"]


def _open(request: ConsoleRequest, slug: str, pk: int) -> tuple[Bot, Memory]:
    bot = open_tab(request, slug, TAB)
    return bot, get_object_or_404(services.visible(request.actor, bot), pk=pk)


def _version(request: ConsoleRequest) -> dict[str, Any]:
    return validate(EntryVersionSchema, {"version": request.POST.get("version") or None})


def tab(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    everything, targets = services.visible(actor, bot), Targets(actor, bot)
    page = page_of(request, services.narrow(everything, request.GET))
    context = {
        "page": page,
        "rows": [
            (each, targets.name(Place(each.scope, each.key)), services.can_edit(actor, each))
            for each in page
        ],
        "filtered": any(request.GET.get(name) for name in ("q", "category", "scope", "state")),
        "unverified": everything.filter(unverified=True, deleted=False).count(),
        "crowded": selection.crowded(entries.policy_of(actor.workspace_id, bot.pk), everything),
        "categories": Memory.Category.choices,
        "scopes": Memory.Scope.choices,
    }
    return render_tab(request, bot, TAB, "memory/tab.html", context)


def edit(request: ConsoleRequest, slug: str, pk: int | None = None) -> HttpResponse:
    actor = request.actor
    bot, memory = _open(request, slug, pk) if pk else (open_tab(request, slug, TAB), None)
    targets, manager = Targets(actor, bot), actor.can("bots.manage")
    fields = [*_FACTS, "scope", "target", "audience"] if manager else _FACTS
    form = Form(request, MemoryEntrySchema(memory, context={"targets": targets}), only=fields)

    def save(data: dict[str, Any]) -> Memory:
        if memory and data.get("scope") == Memory.Scope.GLOBAL != memory.scope:
            data["target"] = ""  # To promote an entry, it is enough to choose the scope.
        return services.save(actor=actor, bot=bot, memory=memory, data=data)

    if form.submit(save):
        messages.success(request, "The entry is saved.")
        return redirect(TAB, bot.slug)
    context = {
        "form": form,
        "memory": memory,
        "editable": not memory or services.can_edit(actor, memory),
        "history": services.history(actor, memory)[:50] if memory else [],
        "choices": targets.choices() if manager else [],
    }
    return render_tab(request, bot, TAB, "memory/edit.html", context)


@require_POST
def review(request: ConsoleRequest, slug: str, pk: int) -> HttpResponse:
    services.review(actor=request.actor, memory=_open(request, slug, pk)[1], **_version(request))
    messages.success(request, "The entry is verified, and now counts like any other.")
    return redirect(TAB, slug)


@require_POST
def delete(request: ConsoleRequest, slug: str, pk: int) -> HttpResponse:
    services.delete(actor=request.actor, memory=_open(request, slug, pk)[1])
    response = redirect(TAB, slug)
    response["Location"] += f"?deleted={pk}"
    return response


@require_POST
def restore(request: ConsoleRequest, slug: str, pk: int) -> HttpResponse:
    services.restore(actor=request.actor, memory=_open(request, slug, pk)[1], **_version(request))
    messages.success(request, "The change is undone.")
    return redirect(TAB, slug)


@require_POST
def clear(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot, only_mine = open_tab(request, slug, TAB), request.POST.get("whose") != "all"
    count = services.clear(actor=request.actor, bot=bot, only_mine=only_mine)
    messages.success(request, f"Entries erased: {count:,}.")
    return redirect(TAB, slug)


def export(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, TAB)
    return JsonResponse(
        {"memories": services.export(request.actor, bot)},
        json_dumps_params={"indent": 1, "ensure_ascii": False},
        headers={"Content-Disposition": content_disposition_header(True, f"{slug}-memory.json")},
    )


@require_POST
def bring_in(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, TAB)
    if not (file := request.FILES.get("file")):
        raise Invalid("Choose a file first.")
    added = services.bring_in(actor=request.actor, bot=bot, items=services.read_file(file.read()))
    messages.success(request, f"The file is imported. New entries: {added:,}.")
    return redirect(TAB, slug)


def settings(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    form = Form(request, MemoryPolicySchema(entries.policy_of(actor.workspace_id, bot.pk)))
    if form.submit(lambda data: services.save_policy(actor=actor, bot=bot, data=data)):
        messages.success(request, "The settings are saved.")
        return redirect(TAB, slug)
    return render_tab(request, bot, TAB, "memory/settings.html", {"form": form})
