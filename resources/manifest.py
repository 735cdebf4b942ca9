from typing import Any

from bots.models import Bot
from bots.registries import Part
from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, Section, entries, reference
from resources import bindings, services
from resources.models import Resource
from resources.schemas import BindingSchema, ResourceSchema


def _prepare(workspace_id: int | None, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        resource = Resource.objects.filter(
            workspace=workspace_id or 0, name__iexact=item["name"]
        ).first()
        with at(index):
            if "credentials" in item:
                item["credentials"] = _expand(item, resource, applying)
            applying.prepared["resource", index] = services.prepare(
                workspace_id=workspace_id,
                resource=resource,
                data=item,
                keep_secrets=applying.environment is not None,
            )


def _expand(
    item: dict[str, Any], resource: Resource | None, applying: Applying
) -> list[dict[str, Any]]:
    expanded = []
    with at("credentials"):
        for index, entry in entries(item["credentials"]):
            stored = bool(resource and resource.credentials.filter(name=entry["name"]).exists())
            with at(index, "secret"):
                place = ("resource", item["name"], entry["name"])
                expanded.append(
                    {
                        **entry,
                        "secret": applying.secrets(entry.get("secret", {}), *place, stored=stored),
                    }
                )
    return expanded


def _apply(actor: Actor, items: Any, applying: Applying) -> None:
    for index, _ in entries(items):
        with at(index):
            services.store(actor=actor, draft=applying.prepared["resource", index])


def _export(actor: Actor) -> list[dict[str, Any]]:
    items = []
    for resource in services.visible_resources(actor).prefetch_related("credentials"):
        credentials = [
            {
                "name": c.name,
                "secret": {
                    key: reference("resource", resource.name, c.name, key) for key in c.keys
                },
            }
            for c in resource.credentials.all()
        ]
        items.append({**ResourceSchema(resource).data, "credentials": credentials})
    return items


def _apply_bindings(actor: Actor, bot: Bot, items: Any, applying: Applying) -> None:
    bindings.replace_bindings(actor=actor, bot=bot, items=items)


def _export_bindings(actor: Actor, bot: Bot) -> Any:
    return BindingSchema(bindings.of_bot(actor, bot), many=True).data


section = Section(_apply, _export, "resources.view", _prepare)
bindings_part = Part(_apply_bindings, _export_bindings, cloned=True)
