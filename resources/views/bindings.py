"""Bindings are edited in the same way on a bot's tab and on a role's page."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from bots.models import Bot
from bots.pages import open_tab, render_tab
from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import at
from monstrum.core.forms import Form
from resources import bindings, roles, services
from resources.aids.replay import replay
from resources.bindings import Holder
from resources.editing import group_editor
from resources.grants import BindingGrant
from resources.models import Binding
from resources.schemas import BindingSchema
from resources.types import types

TAB = "bot-resources"


def tab(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    held = [*roles.of_bot(actor, bot).select_related("parent")]
    context = {
        **listing(request, bot),
        "roles": held,
        "other_roles": [role for role in roles.visible_roles(actor) if role not in held],
    }
    return render_tab(request, bot, TAB, "resources/tab.html", context)


def listing(request: ConsoleRequest, holder: Holder) -> dict[str, Any]:
    """What `resources/_bindings.html` shows."""
    held, rows = [*bindings.held_by(request.actor, holder)], []
    for each, warning in bindings.warning_of(request.actor, held).items():
        kind = types.get(each.resource.type)
        rows.append({"binding": each, "grant": kind and BindingGrant(each), "warning": warning})
    bound = [each.resource_id for each in held]
    servers = services.visible_resources(request.actor).filter(type="mcp").exclude(pk__in=bound)
    return {"rows": rows, "holder": holder, "home": _home(holder), "unbound_mcp": servers.exists()}


def edit(request: ConsoleRequest, pk: int | None = None, **place: str) -> HttpResponse:
    actor, holder = request.actor, _holder(request, place)
    actor.require("resources.bind")

    def stored() -> Binding | None:
        return get_object_or_404(bindings.held_by(actor, holder), pk=pk) if pk else None

    binding, available = stored(), [*services.visible_resources(actor).filter(type__in=types)]
    wanted = binding.resource.name if binding else request.GET.get("resource")
    only = len(available) == 1 and not binding
    resource = next((each for each in available if only or each.name == wanted), None)
    if resource is None:
        return _render(request, holder, "resources/choose.html", {"available": available})

    schema = BindingSchema(context={"actor": actor, "resource": resource})
    initial = bindings.describe(binding) if binding else {}
    limits = group_editor(actor, schema.fields["scope"], initial.get("scope"))
    hidden = {"resource"} if resource.credentials.count() > 1 else {"resource", "credential"}
    shown = [name for name in schema.get_fields() if name not in hidden]
    form = Form(request, schema, {**initial, "scope": limits.initial}, only=shown)
    gate = ReplayGate(request, holder)

    def save(posted: dict[str, Any]) -> Binding | None:
        with at("scope"):
            data = {**posted, "resource": resource.name, "scope": limits.read(posted["scope"])}
        return gate.run(
            lambda: bindings.save_binding(actor=actor, holder=holder, binding=stored(), data=data)
        )

    if saved := form.submit(save):
        messages.success(request, f"{resource} is bound. It applies from the very next call.")
        for warning in bindings.warnings(actor, [saved]):
            messages.warning(request, warning)
        return redirect(_home(holder))
    context = {"form": form, "resource": resource, "binding": binding, "gate": gate}
    return _render(request, holder, "resources/binding.html", context)


class ReplayGate:
    """Holds a change back until its author has seen the past calls that it would decide otherwise."""

    def __init__(self, request: ConsoleRequest, holder: Holder) -> None:
        self.request, self.holder = request, holder
        self.replayed: Any = None
        own = ("csrfmiddlewaretoken", "replay", "replayed")
        posted = sorted(item for item in request.POST.lists() if item[0] not in own)
        self.digest = hashlib.sha256(json.dumps(posted).encode()).hexdigest()

    def run(self, change: Callable[[], Any]) -> Any:
        preview = "replay" in self.request.POST
        if preview or self.request.POST.get("replayed") != self.digest:
            self.replayed = replay(actor=self.request.actor, holder=self.holder, change=change)
            if preview or self.replayed.changed:
                return None
        return change()


@require_POST
def unbind(request: ConsoleRequest, pk: int, **place: str) -> HttpResponse:
    holder = _holder(request, place)
    binding = get_object_or_404(bindings.held_by(request.actor, holder), pk=pk)
    bindings.unbind(actor=request.actor, binding=binding)
    return redirect(_home(holder))


@require_POST
def bind_all_mcp(request: ConsoleRequest, **place: str) -> HttpResponse:
    holder = _holder(request, place)
    done = bindings.bind_all_mcp(actor=request.actor, holder=holder)
    if done["bound"]:
        messages.success(request, f"Bound with all reviewed tools: {', '.join(done['bound'])}.")
    for name, why in done["skipped"].items():
        messages.warning(request, f"{name} was left out. {why}")
    return redirect(_home(holder))


def _holder(request: ConsoleRequest, place: dict[str, str]) -> Holder:
    if "slug" in place:
        return open_tab(request, place["slug"], TAB)
    return roles.get_role(request.actor, place["name"])


def _home(holder: Holder) -> str:
    if isinstance(holder, Bot):
        return reverse(TAB, args=[holder.slug])
    return reverse("bot-role", args=[holder.name])


def _render(
    request: ConsoleRequest, holder: Holder, template: str, context: dict[str, Any]
) -> HttpResponse:
    context = {**context, "home": _home(holder)}
    if isinstance(holder, Bot):
        return render_tab(
            request, holder, TAB, template, {**context, "frame": "resources/frame.html"}
        )
    return render(
        request, template, {**context, "frame": "resources/roles/frame.html", "role": holder}
    )
