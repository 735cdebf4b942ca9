from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from monstrum.core.pagination import page_of
from monstrum.inbox import services


def index(request: ConsoleRequest) -> HttpResponse:
    page = page_of(request, services.visible_notices(request.actor))
    return render(request, "inbox/index.html", {"page": page})


@require_POST
def read(request: ConsoleRequest) -> HttpResponse:
    services.mark_all_read(request.actor)
    return redirect("inbox")
