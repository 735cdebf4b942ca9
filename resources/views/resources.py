from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import Invalid
from monstrum.core.forms import Form
from resources import services
from resources.models import Resource
from resources.schemas import ResourceSchema, resource_form
from resources.types import ResourceType, types
from resources.types.ssh import keys


def index(request: ConsoleRequest) -> HttpResponse:
    rows = [
        {"resource": each, "kind": (kind := types[each.type]), "place": kind.place(each)}
        for each in services.visible_resources(request.actor).filter(type__in=types)
    ]
    return render(request, "resources/index.html", {"rows": rows, "types": types.values()})


def create(request: ConsoleRequest, kind: str) -> HttpResponse:
    request.actor.require("resources.manage")
    if kind not in types:
        raise Http404
    return _edit(request, types[kind], None, "resources/create.html")


def detail(request: ConsoleRequest, name: str) -> HttpResponse:
    resource = services.get_resource(request.actor, name)
    return _edit(request, types[resource.type], resource, "resources/detail.html")


def _edit(
    request: ConsoleRequest, kind: ResourceType, resource: Resource | None, template: str
) -> HttpResponse:
    def save(data: dict[str, Any]) -> Resource:
        secret = data.pop("secret", None)
        if secret or (kind.needs_credential and not resource):
            first = resource.credentials.first() if resource else None
            data["credentials"] = [{"name": first.name if first else "default", "secret": secret}]
        try:
            return services.save_resource(
                actor=request.actor, resource=resource, data={**data, "type": kind.key}
            )
        except Invalid as error:  # The form has one credential, under the name `secret`.
            detail: Any = error.detail
            if problem := isinstance(detail, dict) and detail.pop("credentials", None):
                detail["secret"] = problem[0]["secret"] if isinstance(problem, dict) else problem
            raise

    initial = ResourceSchema(resource).data if resource else {"timeout_seconds": 60}
    form = Form(request, resource_form(kind), initial)
    if saved := form.submit(save):
        messages.success(request, f"{saved} is saved.")
        return redirect("resource", saved.name)
    place = kind.place(resource) if resource else ""
    return render(
        request, template, {"form": form, "kind": kind, "resource": resource, "place": place}
    )


@require_POST
def test(request: ConsoleRequest, name: str) -> HttpResponse:
    resource = services.get_resource(request.actor, name)
    return render(
        request,
        "core/success.html",
        {"text": services.test_connection(actor=request.actor, resource=resource)},
    )


@require_POST
def tools(request: ConsoleRequest, name: str) -> HttpResponse:
    actor, resource = request.actor, services.get_resource(request.actor, name)
    services.review_tools(actor=actor, resource=resource, names=request.POST.getlist("accept"))
    services.save_resource(
        actor=actor, resource=resource, data={"read_only_tools": request.POST.getlist("read_only")}
    )
    messages.success(request, "The tools are saved, and were read from the server again.")
    return redirect("resource", name)


@require_POST
def scan(request: ConsoleRequest, name: str) -> HttpResponse:
    resource = services.get_resource(request.actor, name)
    found = keys.scan(actor=request.actor, resource=resource)
    return render(request, "resources/ssh/_scanned.html", {"resource": resource, **found})


@require_POST
def pin(request: ConsoleRequest, name: str) -> HttpResponse:
    resource = services.get_resource(request.actor, name)
    config = {**resource.config, "host_key": request.POST.get("host_key", "")}
    services.save_resource(actor=request.actor, resource=resource, data={"config": config})
    messages.success(request, "The host key is pinned. Any other key will be refused.")
    return redirect("resource", name)


@require_POST
def delete(request: ConsoleRequest, name: str) -> HttpResponse:
    services.delete_resource(
        actor=request.actor, resource=services.get_resource(request.actor, name)
    )
    messages.success(request, f"{name} is deleted.")
    return redirect("resources")
