from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.db.models import Count
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import Invalid, Refused
from monstrum.core.forms import Form
from monstrum.core.schema import Schema
from resources import bindings, discovery, health, services
from resources.editing import group_editor
from resources.models import Resource
from resources.schemas import ResourceSchema
from resources.types import ResourceType, types

FOLDED = {"template": "resources/_folded.html"}


def index(request: ConsoleRequest) -> HttpResponse:
    resources = (
        health.with_state(services.visible_resources(request.actor))
        .annotate(
            bots=Count("bindings__bot", distinct=True), roles=Count("bindings__role", distinct=True)
        )
        .order_by("name")
    )
    rows = [
        {
            "resource": each,
            "kind": (kind := types.get(each.type)),
            "place": kind.place(each) if kind else "",
            "health": health.state_of(each),
        }
        for each in resources
    ]
    addable = [kind for kind in types.values() if kind.addable]
    return render(request, "resources/index.html", {"rows": rows, "types": addable})


def create(request: ConsoleRequest, kind: str) -> HttpResponse:
    request.actor.require("resources.manage")
    if kind not in types or not types[kind].addable:
        raise Http404
    form, saved = _edit(request, types[kind], None)
    return saved or render(request, "resources/create.html", {"form": form, "kind": types[kind]})


def detail(request: ConsoleRequest, name: str) -> HttpResponse:
    form = None
    resource = services.get_resource(request.actor, name)
    if kind := types.get(resource.type):
        form, saved = _edit(request, kind, services.get_resource(request.actor, name))
        if saved:
            return saved
    tools = [
        {**tool, "diff": discovery.diff(tool), "digest": discovery.digest(tool)}
        for tool in sorted(
            resource.discovered, key=lambda t: t["state"] not in discovery.UNREVIEWED
        )
    ]
    context = {
        **(kind.panel_context(resource) if kind else {}),
        "form": form,
        "kind": kind,
        "resource": resource,
        "place": kind.place(resource) if kind else "",
        "health": health.state_of(resource),
        "tools": tools,
        "credentials": resource.credentials.annotate(uses=Count("bindings")).order_by("id"),
        "users": bindings.users_of(request.actor, resource),
    }
    return render(request, "resources/detail.html", context)


def _edit(
    request: ConsoleRequest, kind: ResourceType, resource: Resource | None
) -> tuple[Form, HttpResponse | None]:
    """One form for the resource, its config and its credentials, which a new address needs again."""
    own, schema = ResourceSchema().get_fields(), Schema()
    initial = dict(ResourceSchema(resource).data) if resource else {}
    initial.setdefault("timeout_seconds", kind.timeout_seconds)
    config = group_editor(request.actor, kind.config(label="Connection"), initial.get("config"))
    schema.fields.update({name: own[name] for name in ("name", "description")})
    if kind.addable:
        schema.fields["config"], initial["config"] = config.field, config.initial
    secrets = {}
    if kind.credential and resource:
        for each in resource.credentials.all():
            secrets[key := f"secret{each.pk}"] = each.name
            label = f"Enter the credential again: {each.name}"
            schema.fields[key] = kind.credential(label=label, style=FOLDED)
    elif kind.credential:
        secrets["secret"], schema.fields["secret"] = "default", kind.credential(label="Credential")
    schema.fields.update({name: own[name] for name in ("timeout_seconds", "trusted")})

    def save(data: dict[str, Any]) -> Resource:
        needed = kind.needs_credential and not resource
        posted = {key: data.pop(key) for key in secrets}
        given = [key for key in secrets if needed or any(posted[key].values())]
        data["credentials"] = [{"name": secrets[key], "secret": posted[key]} for key in given]
        if "config" in data:
            data["config"] = config.read(data["config"])
        try:
            return services.save_resource(
                actor=request.actor, resource=resource, data={**data, "type": kind.key}
            )
        except Invalid as error:  # Put the message at the credential's own fields.
            detail: Any = error.detail
            if isinstance(detail, dict) and isinstance(detail.get("credentials"), dict):
                detail |= {given[i]: e["secret"] for i, e in detail.pop("credentials").items()}
            raise

    form = Form(request, schema, initial)
    if saved := form.submit(save):
        messages.success(request, f"{saved} is saved.")
    return form, redirect("resource", saved.name) if saved else None


@require_POST
def test(request: ConsoleRequest, name: str) -> HttpResponse:
    resource = services.get_resource(request.actor, name)
    try:
        state = health.State("ok", health.test(actor=request.actor, resource=resource))
    except Refused as error:
        state = health.State("failed", str(error))
    return render(request, "resources/_health.html", {"health": state})


@require_POST
def tools(request: ConsoleRequest, name: str) -> HttpResponse:
    actor, resource = request.actor, services.get_resource(request.actor, name)
    accepted = (each.partition(":") for each in request.POST.getlist("accept"))
    discovery.review(
        actor=actor, resource=resource, seen={tool: seen for seen, _, tool in accepted}
    )
    services.save_resource(
        actor=actor, resource=resource, data={"read_only_tools": request.POST.getlist("read_only")}
    )
    messages.success(request, "The tools are saved.")
    return redirect("resource", name)


@require_POST
def rediscover(request: ConsoleRequest, name: str) -> HttpResponse:
    resource = services.get_resource(request.actor, name)
    with suppress(Refused):  # Its health now says why.
        health.rediscover(actor=request.actor, resource=resource)
        messages.success(request, "The tools were read again.")
    return redirect("resource", name)


@require_POST
def delete(request: ConsoleRequest, name: str) -> HttpResponse:
    services.delete_resource(
        actor=request.actor, resource=services.get_resource(request.actor, name)
    )
    messages.success(request, f"{name} is deleted.")
    return redirect("resources")
