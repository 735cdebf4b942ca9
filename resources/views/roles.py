from django.contrib import messages
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from bots.access import visible_bots
from bots.pages import open_tab
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from resources import roles
from resources.grants import BindingGrant
from resources.models import Binding
from resources.schemas import RoleSchema
from resources.types import types
from resources.views.bindings import TAB, ReplayGate, listing


def index(request: ConsoleRequest) -> HttpResponse:
    rows = roles.visible_roles(request.actor).prefetch_related("bindings__resource")
    counted = rows.annotate(holders=Count("bots")).order_by("name")
    return render(request, "resources/roles/index.html", {"roles": counted})


def create(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    actor.require("resources.bind")
    form = Form(request, RoleSchema(context={"actor": actor}))
    if role := form.submit(lambda data: roles.save_role(actor=actor, role=None, data=data)):
        messages.success(request, f"{role} is saved. Now bind resources to it.")
        return redirect("bot-role", role.name)
    return render(request, "resources/roles/create.html", {"form": form})


def detail(request: ConsoleRequest, name: str) -> HttpResponse:
    actor, role = request.actor, roles.get_role(request.actor, name)
    form, gate = (
        Form(request, RoleSchema(role, context={"actor": actor})),
        ReplayGate(request, role),
    )
    if saved := form.submit(
        lambda data: gate.run(
            lambda: roles.save_role(actor=actor, role=roles.get_role(actor, name), data=data)
        )
    ):
        messages.success(request, f"{saved} is saved.")
        return redirect("bot-role", saved.name)
    inherited = Binding.objects.filter(role__heirs=role, resource__type__in=types).exclude(
        role=role
    )
    context = {
        **listing(request, role),
        "role": role,
        "form": form,
        "gate": gate,
        "inherited": [BindingGrant(each) for each in inherited.select_related("role", "resource")],
        "holders": visible_bots(actor).filter(bot_roles__lineage=role).distinct(),
    }
    return render(request, "resources/roles/detail.html", context)


@require_POST
def delete(request: ConsoleRequest, name: str) -> HttpResponse:
    roles.delete_role(actor=request.actor, role=roles.get_role(request.actor, name))
    messages.success(request, f"{name} is deleted.")
    return redirect("bot-roles")


@require_POST
def assign(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    actor.require("resources.bind")
    kept = roles.of_bot(actor, bot).values_list("name", flat=True)
    names = [name for name in kept if name not in request.POST.getlist("remove")]
    roles.set_roles(actor=actor, bot=bot, names=names + request.POST.getlist("add"))
    return redirect(TAB, slug)
