from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from bots.pages import open_tab, render_tab
from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import Refused
from monstrum.core.forms import Form
from monstrum.core.schema import validate
from resources.aids import log, narrowest, tighten, trying
from resources.types.bot import graph
from resources.views.bindings import TAB


def effective(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, TAB)
    context = {"held": trying.effective(request.actor, bot)}
    return render_tab(request, bot, TAB, "resources/aids/effective.html", context)


def try_call(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    tools = {name: offer.tool for name, offer in trying.offers_of(actor, bot).items()}
    context: dict[str, Any] = {"tools": tools.values()}
    if tool := tools.get(request.GET.get("tool") or next(iter(tools), "")):
        schema, arguments = trying.TrySchema(), trying.arguments_editor(tool)
        schema.fields["arguments"] = arguments.field
        form = Form(request, schema, only=["arguments", "audience", "tainted"])

        def decide(posted: dict[str, Any]) -> Any:
            data = {**posted, "tool": tool.name, "arguments": arguments.read(posted["arguments"])}
            return trying.try_call(actor=actor, bot=bot, data=data)

        context |= {"tool": tool, "form": form, "decision": form.submit(decide)}
    return render_tab(request, bot, TAB, "resources/aids/try.html", context)


def tightening(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    days = validate(tighten.TightenSchema, {"days": request.GET.get("days", log.DAYS)})["days"]
    if request.method == "POST":
        count = tighten.apply(actor=actor, bot=bot, days=days, chosen=request.POST.getlist("apply"))
        messages.success(request, f"Bindings changed: {count}.")
        return redirect(TAB, slug)
    context: dict[str, Any] = {"days": days, "periods": sorted({1, 7, 30, 90, 365, days})}
    try:
        context["found"] = tighten.propose(actor=actor, bot=bot, days=days)
    except Refused as error:
        context["problem"] = str(error)
    return render_tab(request, bot, TAB, "resources/aids/tighten.html", context)


def narrowest_rule(request: ConsoleRequest, task_id: UUID, entry_id: int) -> HttpResponse:
    asked: dict[str, Any] = {"actor": request.actor, "task_id": task_id, "entry_id": entry_id}
    if request.method == "POST":
        narrowest.apply(**asked, chosen=request.POST.get("proposal", ""))
        text = "The rule is saved. It applies from the very next call."
        return render(request, "core/success.html", {"text": text})
    try:
        context: dict[str, Any] = {"proposal": narrowest.propose(**asked)[1]}
    except Refused as error:
        context = {"problem": str(error)}
    return render(request, "resources/aids/_narrowest.html", context)


def call_graph(request: ConsoleRequest) -> HttpResponse:
    context = {
        "graph": graph.build(request.actor),
        "current": request.GET.get("bot", ""),
        "box": {"width": graph.WIDTH, "height": graph.HEIGHT},
    }
    return render(request, "resources/bot/graph.html", context)
