"""Delegate scopes name resources, so they follow a rename and stand in the way of a deletion."""

from typing import Any

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from resources.models import Binding, Resource


def of(workspace_id: int, name: str) -> list[Binding]:
    rows = Binding.objects.filter(resource__workspace=workspace_id, resource__type="bot")
    rows = rows.select_related("bot", "role", "resource")
    return [each for each in rows if _renamed(each.scope, name, "") != each.scope]


def rename(actor: Actor, resource: Resource, old: str) -> None:
    for binding in of(resource.workspace_id, old):
        scope = _renamed(binding.scope, old, resource.name)
        audit.save(actor, "binding", binding, {"scope": scope}, bot_id=binding.bot_id)


def _renamed(scope: dict[str, Any], old: str, new: str) -> dict[str, Any]:
    if not isinstance(scope.get("delegate"), list):
        return scope
    entries = [dict(entry) for entry in scope["delegate"]]
    for entry in entries:
        if entry["resource"] == old:
            entry["resource"] = new
        if "scope" in entry:
            entry["scope"] = _renamed(entry["scope"], old, new)
    return {**scope, "delegate": entries}
