"""The names by which people, the API and manifests refer to a place's key."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db.models import Q

from bots.history.access import visible_tasks
from bots.models import Bot
from memory.places import MAX_KEY_CHARACTERS, Place, Scope, task_key
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from monstrum.workspaces.models import User

# By label, because these apps and this one do not import each other.
_MODELS: dict[str, str] = {
    Scope.CHANNEL: "gateways.Gateway",
    Scope.RESOURCE: "resources.Resource",
    Scope.SCHEDULE: "schedules.Schedule",
    Scope.WORKFLOW: "workflows.Workflow",
}
_WEB, _VISITOR = "+chat", "+visitor"  # No channel's name starts with a plus sign.


class Targets:
    """Translates for one bot in one workspace, with one query per scope."""

    def __init__(self, actor: Actor, bot: Bot) -> None:
        self.actor, self.bot = actor, bot
        self.names = cache(self._names)

    def choices(self) -> Iterable[tuple[str, str]]:
        """(name, scope) for everything that has a name."""
        scopes = (*_MODELS, Scope.PERSON)
        return [(name, scope) for scope in scopes for name in self.names(scope).values()]

    def name(self, place: Place) -> str | None:
        """None when the thing has been deleted."""
        head, _, rest = place.key.partition("/")
        if place.scope in (Scope.GLOBAL, Scope.TASK):
            return place.key
        if head in ("web", "visitor"):
            return f"{_WEB if head == 'web' else _VISITOR}/{rest}"
        if head == "user":
            return self.names(Scope.PERSON).get(rest)
        if place.scope in (Scope.PERSON, Scope.CHANNEL):
            gateway, slash, rest = (rest if head == "sender" else place.key).partition("/")
            channel = self.names(Scope.CHANNEL).get(gateway)
            return channel and channel + slash + rest
        return self.names(place.scope).get(place.key)

    def place(self, scope: str, name: str) -> Place:
        if scope == Scope.GLOBAL:
            if name:
                raise Invalid("A global entry has no target. Clear it, or choose another scope.")
            return Place(scope)
        if not name:
            raise Invalid(f"Say which {scope} the entry is for.")
        key = self._key(scope, name)
        if len(key) > MAX_KEY_CHARACTERS:
            raise Invalid(f"A target can have {MAX_KEY_CHARACTERS} characters at most.")
        return Place(scope, key)

    def _key(self, scope: str, name: str) -> str:
        if scope == Scope.TASK:
            with suppress(ValueError):
                if not (task := visible_tasks(self.actor).filter(pk=UUID(name)).first()):
                    raise Invalid(f"No task has the id {name}.")
                name = task.instruction
            return task_key(name)
        head, _, rest = name.partition("/")
        if rest and (scope, head) in ((Scope.CHANNEL, _WEB), (Scope.PERSON, _VISITOR)):
            return f"{'web' if head == _WEB else 'visitor'}/{rest}"
        if rest and scope in (Scope.CHANNEL, Scope.PERSON):
            return f"{'sender/' * (scope == Scope.PERSON)}{self._id(Scope.CHANNEL, head)}/{rest}"
        return "user/" * (scope == Scope.PERSON) + self._id(scope, name)

    def _id(self, scope: str, name: str) -> str:
        known = self.names(scope).items()
        for same in (name.__eq__, lambda other: other.casefold() == name.casefold()):
            for key, other in known:
                if same(other):
                    return key
        raise Invalid(f"There is no {scope} named {name} here.")

    def _names(self, scope: str) -> dict[str, str]:
        workspace = self.actor.workspace_id
        rows: Any
        if scope == Scope.PERSON:
            people = User.objects.filter(Q(memberships__workspace=workspace) | Q(is_superuser=True))
            if not self.actor.can("history.view_all"):
                people = people.filter(pk=self.actor.user_id or 0)
            rows = people.values_list("pk", "username")
        else:
            rows = apps.get_model(_MODELS[scope]).objects.filter(workspace=workspace)
            if scope == Scope.CHANNEL:
                rows = rows.filter(bot=self.bot)
            elif scope == Scope.SCHEDULE:  # Its own come first: two bots may use one name.
                own = rows.filter(bot=self.bot)
                rows = rows.filter(Q(bot=self.bot) | ~Q(name__in=own.values("name")))
            rows = rows.values_list("pk", "name")
        return {str(pk): name for pk, name in rows}
