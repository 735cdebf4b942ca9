from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import Refused
from resources import health, services
from resources.types.mcp import oauth


@require_POST
def connect(request: ConsoleRequest, name: str, pk: int) -> HttpResponse:
    credential = services.get_credential(request.actor, name, pk)
    return redirect(
        oauth.begin(actor=request.actor, credential=credential, site=oauth.site_of(request))
    )


def callback(request: ConsoleRequest) -> HttpResponse:
    credential = oauth.finish(actor=request.actor, answer=request.GET.dict())
    messages.success(request, f"{credential} is connected.")
    try:
        health.rediscover(actor=request.actor, resource=credential.resource)
    except Refused as error:
        messages.error(request, f"Its tools could not be read. {error}")
    return redirect("resource", credential.resource.name)


@require_POST
def disconnect(request: ConsoleRequest, name: str, pk: int) -> HttpResponse:
    oauth.disconnect(
        actor=request.actor, credential=services.get_credential(request.actor, name, pk)
    )
    return redirect("resource", name)


@login_not_required
def client_document(request: HttpRequest) -> HttpResponse:
    """Authorization servers fetch this. Its own address is the client ID."""
    site = oauth.site_of(request)
    return JsonResponse({"client_id": site + request.path, **oauth.client_metadata(site)})
