from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.utils.crypto import constant_time_compare

from monstrum.operations import health


def _report(problem: str) -> HttpResponse:
    return JsonResponse({"status": problem or "ok"}, status=503 if problem else 200)


@login_not_required
def alive(request: HttpRequest) -> HttpResponse:
    return _report(health.database_problem())


@login_not_required
def ready(request: HttpRequest) -> HttpResponse:
    return _report(health.not_ready())


@login_not_required
def metrics(request: HttpRequest) -> HttpResponse:
    """They cover every workspace, so they have a token of their own."""
    if not settings.METRICS_TOKEN:
        raise Http404
    if not constant_time_compare(
        request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"
    ):
        return HttpResponse(status=401, headers={"WWW-Authenticate": "Bearer"})
    from monstrum.operations.metrics import render

    return HttpResponse(render(), content_type="text/plain; version=0.0.4; charset=utf-8")
