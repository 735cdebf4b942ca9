"""What apps add to the console's shell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from monstrum.core.actor import Actor
from monstrum.core.registry import Registry


class ConsoleRequest(HttpRequest):
    actor: Actor
    workspace: Any
    htmx: Any


@dataclass(frozen=True)
class NavItem:
    """A sidebar link, registered under the name of its URL."""

    label: str
    icon: str
    permission: str = ""
    group: str = ""  # "", "Connect" or "Workspace"
    badge: Callable[[Actor], int] | None = None


@dataclass(frozen=True)
class Panel:
    """A piece of another app's page, drawn where it says `{% panels place ... %}`.

    `context` gets the request and the tag's arguments. Returning None hides the panel.
    """

    place: str
    template: str
    context: Callable[..., dict[str, Any] | None] = lambda request, **given: {}


@dataclass(frozen=True)
class Step:
    """An item of the getting-started checklist."""

    title: str
    text: str
    done: Callable[[Actor], bool]
    url: Callable[[Actor], str]


navigation = Registry[NavItem]()
panels = Registry[Panel]()
checklist = Registry[Step]()


def next_step(request: ConsoleRequest) -> dict[str, Any] | None:
    """The first open item of the checklist. Once all are done, the session stops asking."""
    finished = f"checklist.{request.actor.workspace_id}"
    if request.actor.can("bots.manage") and not request.session.get(finished):
        for number, step in enumerate(checklist.values(), 1):
            if not step.done(request.actor):
                return {
                    "step": step,
                    "url": step.url(request.actor),
                    "number": number,
                    "count": len(checklist),
                }
        request.session[finished] = True
    return None


def public_url(name: str, *args: Any) -> str:
    """A link that works from outside the console."""
    return (settings.PUBLIC_URL or "http://127.0.0.1:8000") + reverse(name, args=args)
