from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST
from rest_framework import serializers

from bots.pages import open_tab
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from resources.subagents import services
from resources.subagents.builtin import BUILT_IN, EVERYTHING


def index(request: ConsoleRequest) -> HttpResponse:
    subagents = [*BUILT_IN.values(), *services.managed(request.actor)]
    return render(request, "subagents/index.html", {"subagents": subagents})


def edit(request: ConsoleRequest, name: str | None = None) -> HttpResponse:
    actor, rows = request.actor, services.managed(request.actor)
    subagent = None if name is None else get_object_or_404(rows, name=name)
    schema = services.SubagentSchema(subagent, context={"actor": actor})
    names = [*services.known_tools(actor), *(subagent.tools if subagent else ())]
    choices = {EVERYTHING: "All of the bot's tools"} | {n: n for n in names if n != EVERYTHING}
    schema.fields["tools"] = serializers.ListField(
        child=serializers.ChoiceField([*choices.items()]),
        help_text=schema.fields["tools"].help_text,
    )
    form = Form(request, schema)
    if form.submit(lambda data: services.save_subagent(actor=actor, subagent=subagent, data=data)):
        messages.success(request, "Subagent saved. A bot's Settings tab picks it.")
        return redirect("subagents")
    return render(request, "subagents/edit.html", {"form": form, "subagent": subagent})


@require_POST
def delete(request: ConsoleRequest, name: str) -> HttpResponse:
    subagent = get_object_or_404(services.managed(request.actor), name=name)
    services.delete_subagent(actor=request.actor, subagent=subagent)
    messages.success(request, f"{name} is deleted.")
    return redirect("subagents")


@require_POST
def pick(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, "bot-settings")
    data = {"subagents": request.POST.getlist("subagents")}
    services.pick(actor=request.actor, bot=bot, data=data)
    messages.success(request, "Subagents saved.")
    return redirect("bot-settings", slug)
