from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from bots.pages import open_tab, render_tab
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from resources import bindings, services
from resources.grants import BindingGrant
from resources.schemas import BindingSchema
from resources.types import types

TAB = "bot-resources"


def tab(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, TAB)
    grants = [
        BindingGrant(each)
        for each in bindings.of_bot(request.actor, bot).filter(resource__type__in=types)
    ]
    return render_tab(request, bot, TAB, "resources/tab.html", {"grants": grants})


def edit(request: ConsoleRequest, slug: str, pk: int | None = None) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    actor.require("resources.bind")
    binding = get_object_or_404(bindings.of_bot(actor, bot), pk=pk) if pk else None
    available = list(services.visible_resources(actor))
    wanted = binding.resource.name if binding else request.GET.get("resource")
    resource = next(
        (each for each in available if each.name == wanted or len(available) == 1), None
    )
    if resource is None:
        return render_tab(request, bot, TAB, "resources/choose.html", {"available": available})

    schema = BindingSchema(context={"actor": actor, "resource": resource})
    hidden = {"resource"} if resource.credentials.count() > 1 else {"resource", "credential"}
    initial = BindingSchema(binding).data if binding else None
    form = Form(
        request, schema, initial, only=[name for name in schema.get_fields() if name not in hidden]
    )
    if form.submit(
        lambda data: bindings.save_binding(
            actor=actor, bot=bot, binding=binding, data={**data, "resource": resource.name}
        )
    ):
        messages.success(request, f"{resource} is bound. It applies from the bot's very next call.")
        return redirect(TAB, slug)
    return render_tab(
        request,
        bot,
        TAB,
        "resources/binding.html",
        {"form": form, "resource": resource, "binding": binding},
    )


@require_POST
def unbind(request: ConsoleRequest, slug: str, pk: int) -> HttpResponse:
    bot = open_tab(request, slug, TAB)
    bindings.unbind(
        actor=request.actor, binding=get_object_or_404(bindings.of_bot(request.actor, bot), pk=pk)
    )
    return redirect(TAB, slug)
