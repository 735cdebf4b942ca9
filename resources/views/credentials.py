from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.schema import Name, Schema
from resources import health, services
from resources.types import types


def add(request: ConsoleRequest, name: str) -> HttpResponse:
    actor, resource = request.actor, services.get_resource(request.actor, name)
    actor.require("resources.manage")
    kind = types.get(resource.type)
    if not (kind and kind.credential):
        raise Http404
    schema = Schema()
    schema.fields["name"] = Name(style={"placeholder": "read-only", "width": 6})
    schema.fields["secret"] = kind.credential(label="Secret")
    form = Form(request, schema)
    if added := form.submit(
        lambda data: services.save_credential(
            actor=actor, resource=resource, credential=None, data=data
        )
    ):
        messages.success(request, f"{added} is saved. Choose it in a binding to use it.")
        return redirect("resource", name)
    return render(request, "resources/credential.html", {"form": form, "resource": resource})


@require_POST
def test(request: ConsoleRequest, name: str, pk: int) -> HttpResponse:
    credential = services.get_credential(request.actor, name, pk)
    said = health.test(actor=request.actor, resource=credential.resource, credential=credential)
    return render(request, "core/success.html", {"text": f"{credential.name}: {said}"})


@require_POST
def delete(request: ConsoleRequest, name: str, pk: int) -> HttpResponse:
    credential = services.get_credential(request.actor, name, pk)
    services.delete_credential(actor=request.actor, credential=credential)
    messages.success(request, f"{credential} is deleted.")
    return redirect("resource", name)
