from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import Refused, describe
from monstrum.core.forms import Form
from monstrum.providers import services
from monstrum.providers.adapters import adapters
from monstrum.providers.presets import PRESETS
from monstrum.providers.schemas import ProviderSchema


def index(request: ConsoleRequest) -> HttpResponse:
    return render(request, "providers/index.html", {"providers": services.managed(request.actor)})


def edit(request: ConsoleRequest, name: str | None = None) -> HttpResponse:
    actor = request.actor
    actor.require("providers.manage")
    provider = services.get_provider(actor, name) if name else None
    initial = None
    if not provider and (preset := request.GET.get("preset", "")) in PRESETS:
        initial = {"name": preset, "kind": PRESETS[preset][1], "base_url": PRESETS[preset][2]}
    elif not provider and preset in adapters:
        initial = {"name": preset, "kind": preset, "base_url": adapters[preset].default_url}
    form = Form(request, ProviderSchema(provider, context={"actor": actor}), initial)
    saved = form.submit(
        lambda data: services.save_provider(actor=actor, provider=provider, data=data)
    )
    if not saved:
        prices = services.effective_prices(provider) if provider else []
        context = {"form": form, "provider": provider, "prices": prices, "presets": PRESETS}
        return render(request, "providers/edit.html", context)
    if not saved.catalog:
        try:
            services.fetch_models(actor=actor, provider=saved)
        except Refused as error:
            messages.warning(
                request, f"Saved, but its models could not be listed. {describe(error)}"
            )
            return redirect("provider", saved.name)
    messages.success(
        request,
        f"{saved} is saved, with {len(saved.catalog)} model{'s' * (len(saved.catalog) != 1)}.",
    )
    return redirect("providers")


@require_POST
def test(request: ConsoleRequest, name: str) -> HttpResponse:
    provider = services.get_provider(request.actor, name)
    text = services.test_connection(actor=request.actor, provider=provider)
    return render(request, "core/success.html", {"text": text})


@require_POST
def fetch_models(request: ConsoleRequest, name: str) -> HttpResponse:
    added = services.fetch_models(
        actor=request.actor, provider=services.get_provider(request.actor, name)
    )
    messages.success(request, f"New models added: {added}.")
    return redirect("provider", name)


@require_POST
def delete(request: ConsoleRequest, name: str) -> HttpResponse:
    services.delete_provider(
        actor=request.actor, provider=services.get_provider(request.actor, name)
    )
    messages.success(request, f"{name} is deleted.")
    return redirect("providers")
