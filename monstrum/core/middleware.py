from collections.abc import Callable

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme

from monstrum.core.errors import Invalid, Refused, describe

CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "frame-ancestors 'none'"
)


class ConsoleMiddleware:
    """Adds the Content-Security-Policy, and shows a service's refusal where the person was."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if "\x00" in request.path:  # Nothing has such a name, and PostgreSQL cannot look for it.
            return HttpResponseNotFound()
        response = self.get_response(request)
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, Invalid | Refused):
            return None
        if request.headers.get("HX-Request"):
            return render(request, "core/problem.html", {"text": describe(error)})
        if request.method == "GET":
            return render(request, "400.html", {"exception": describe(error)}, status=400)
        messages.error(request, describe(error))
        back = request.headers.get("Referer", "")
        return redirect(back if url_has_allowed_host_and_scheme(back, request.get_host()) else "/")
