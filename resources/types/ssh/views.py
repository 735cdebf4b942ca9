from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from resources import services
from resources.types.ssh import keys


@require_POST
def scan(request: ConsoleRequest, name: str) -> HttpResponse:
    resource = services.get_resource(request.actor, name)
    hosts = keys.scan(actor=request.actor, resource=resource)
    context = {"resource": resource, "hosts": hosts, "new": sum(h["state"] == "new" for h in hosts)}
    return render(request, "resources/ssh/_scanned.html", context)


@require_POST
def pin(request: ConsoleRequest, name: str) -> HttpResponse:
    chosen = (each.partition(" ") for each in request.POST.getlist("pin"))
    keys.pin(
        actor=request.actor,
        resource=services.get_resource(request.actor, name),
        keys={place: key for place, _, key in chosen},
    )
    messages.success(request, "Pinned. Any other key will be refused.")
    return redirect("resource", name)
