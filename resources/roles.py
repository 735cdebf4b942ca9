"""Bot roles: named sets of bindings, and which bots hold them."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from bots.models import Bot
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused, at
from monstrum.core.schema import Named, validate
from resources import bindings
from resources.models import BotRole
from resources.schemas import RoleSchema, roles_in_workspace
from resources.services import visible_resources

MAX_DEPTH = 10


def visible_roles(actor: Actor) -> QuerySet[BotRole]:
    visible_resources(actor)
    return roles_in_workspace(actor).select_related("parent")


def get_role(actor: Actor, name: str) -> BotRole:
    return get_object_or_404(visible_roles(actor), name=name)


def of_bot(actor: Actor, bot: Bot) -> QuerySet[BotRole]:
    return roles_in_workspace(actor).filter(bots=bot)


@transaction.atomic
def save_role(*, actor: Actor, role: BotRole | None, data: dict[str, Any]) -> BotRole:
    """`bindings`, when given, replace the role's own."""
    actor.require("resources.bind")
    list(
        roles_in_workspace(actor).select_for_update(no_key=True)
    )  # Two edits could close a cycle together.
    values = validate(RoleSchema, {k: data[k] for k in data if k != "bindings"}, role, actor=actor)
    role = role or BotRole(workspace_id=actor.workspace_id)
    if audit.save(actor, "bot_role", role, values):
        with at("parent"):
            _trace_lineages(actor)
    if "bindings" in data:
        with at("bindings"):
            bindings.replace_bindings(actor=actor, holder=role, items=data["bindings"])
    return role


@transaction.atomic
def delete_role(*, actor: Actor, role: BotRole) -> None:
    actor.require("resources.bind")
    if users := [str(each) for each in (*role.bots.all(), *role.children.all())]:
        raise Refused(f"{role} is used by {', '.join(users)}. Remove it there first.")
    audit.delete(actor, "bot_role", role)


@transaction.atomic
def set_roles(*, actor: Actor, bot: Bot, names: Any) -> None:
    """Needs the right to bind only if something changes."""
    if not isinstance(names, list):
        raise Invalid("Expected a list of role names. Write [] for none.")
    held = set(of_bot(actor, bot))
    if {str(name).strip().casefold() for name in names} == {r.name.casefold() for r in held}:
        return
    actor.require("resources.bind")
    field = Named(roles_in_workspace)
    field._context = {"actor": actor}  # type: ignore[attr-defined]
    wanted = {field.run_validation(name) for name in names}
    bot.bot_roles.remove(*held - wanted)
    bot.bot_roles.add(*wanted - held)
    for action, roles in (("unassigned", held - wanted), ("assigned", wanted - held)):
        for role in sorted(roles, key=str):
            target, payload = f"{role} of {bot}", {"id": role.pk}
            audit.record(actor, f"bot_role.{action}", target, payload, bot_id=bot.pk)
    bindings.changed(actor, bot)


def dependents(bot: Bot) -> Iterable[str]:
    if count := bot.bindings.count():
        yield f"Its resource bindings ({count}) are removed. The resources stay."
    if count := bot.bot_roles.count():
        yield f"It leaves its roles ({count}). The roles stay."


def _trace_lineages(actor: Actor) -> None:
    parents = dict(roles_in_workspace(actor).values_list("pk", "parent"))
    through, rows = BotRole.lineage.through, []
    for role in parents:
        line = [role]
        while parent := parents[line[-1]]:
            if parent in line:
                raise Invalid("A role cannot descend from itself.")
            line.append(parent)
        if len(line) > MAX_DEPTH:
            raise Invalid(f"Roles can be {MAX_DEPTH} levels deep at most.")
        rows += [through(from_botrole_id=role, to_botrole_id=each) for each in line]
    through.objects.filter(from_botrole__workspace=actor.workspace_id).delete()
    through.objects.bulk_create(rows)
