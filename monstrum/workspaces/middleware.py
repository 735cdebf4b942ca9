from collections.abc import Callable
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from monstrum.workspaces import access

SESSION_KEY = "workspace"


class ActorMiddleware:
    """Gives each signed-in request its `workspace` and `actor`."""

    def __init__(self, get_response: Callable[[Any], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: Any) -> HttpResponse:
        request.workspace = request.actor = None
        if request.user.is_authenticated:
            mine = access.workspaces_of(request.user)
            chosen = request.session.get(SESSION_KEY)
            request.workspace = (chosen and mine.filter(pk=chosen).first()) or mine.first()
            if request.workspace:
                request.actor = access.actor_for(request.user, request.workspace.pk)
        return self.get_response(request)

    def process_view(self, request: Any, view: Any, args: Any, kwargs: Any) -> HttpResponse | None:
        needs_actor = getattr(view, "login_required", True) and "allauth" not in view.__module__
        if needs_actor and not request.actor:
            return render(request, "workspaces/none.html", status=403)
        return None
