from typing import Any

from bots.models import Bot
from bots.registries import Part
from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, Section, entries, reference
from resources import bindings, roles, services
from resources.models import Resource
from resources.schemas import ResourceSchema, RoleSchema, roles_in_workspace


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
                rediscover=True,
            )


def _expand(
    item: dict[str, Any], resource: Resource | None, applying: Applying
) -> list[dict[str, Any]]:
    expanded = []
    with at("credentials"):
        for index, entry in entries(item["credentials"]):
            stored = bool(
                resource and resource.credentials.filter(name__iexact=entry["name"]).exists()
            )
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


def _apply_bindings(actor: Actor, holder: bindings.Holder, items: Any, applying: Applying) -> None:
    bindings.replace_bindings(actor=actor, holder=holder, items=items)

    def warn() -> None:
        applying.warnings += bindings.warnings(actor, bindings.held_by(actor, holder))

    # Twice deferred, it comes after the parts of every bot: a callee's bindings are among them.
    applying.later.append(lambda: applying.later.append(warn))


def _export_bindings(actor: Actor, holder: bindings.Holder) -> Any:
    return [bindings.describe(each) for each in bindings.held_by(actor, holder)]


def _apply_roles(actor: Actor, items: Any, applying: Applying) -> None:
    """A role may name a parent that comes later in the file, so all are made first."""
    saved = []
    for index, item in entries(items):
        role = roles_in_workspace(actor).filter(name__iexact=item["name"]).first()
        later = {key: item.pop(key) for key in ("parent", "bindings") if key in item}
        if "parent" in later and role and str(role.parent) != str(later["parent"]):
            item["parent"] = None  # Its old parent may be about to become its child.
        with at(index):
            saved.append((index, roles.save_role(actor=actor, role=role, data=item), later))
    for index, role, later in saved:
        with at(index):
            if "parent" in later:
                roles.save_role(actor=actor, role=role, data={"parent": later["parent"]})
            if "bindings" in later:
                with at("bindings"):
                    _apply_bindings(actor, role, later["bindings"], applying)


def _export_roles(actor: Actor) -> list[dict[str, Any]]:
    return [
        {**RoleSchema(role).data, "bindings": _export_bindings(actor, role)}
        for role in roles.visible_roles(actor)
    ]


def _assign_roles(actor: Actor, bot: Bot, names: Any, applying: Applying) -> None:
    roles.set_roles(actor=actor, bot=bot, names=names)


def _assigned_roles(actor: Actor, bot: Bot) -> list[str]:
    return [role.name for role in roles.of_bot(actor, bot)]


section = Section(_apply, _export, "resources.view", _prepare)
roles_section = Section(_apply_roles, _export_roles, "resources.view")
bindings_part = Part(_apply_bindings, _export_bindings, cloned=True)
roles_part = Part(_assign_roles, _assigned_roles, cloned=True)
