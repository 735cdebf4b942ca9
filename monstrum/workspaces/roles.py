"""User roles: named sets of permission keys."""

from collections.abc import Iterable
from typing import Any

from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet

from monstrum.audit import log as audit
from monstrum.core.actor import Actor, permissions
from monstrum.core.errors import Refused
from monstrum.core.schema import validate
from monstrum.workspaces import gates
from monstrum.workspaces.models import UserRole
from monstrum.workspaces.schemas import UserRoleSchema, roles_of

DEFAULTS = {
    "Administrator": [gates.EVERYTHING],
    "Bot manager": [
        "bots.manage",
        "bots.view",
        "resources.bind",
        "resources.view",
        "schedules.manage",
        "workflows.manage",
        "workflows.run",
    ],
    "Approver": ["approvals.decide", "bots.view", "history.view_all"],
    "Auditor": ["audit.view", "bots.view", "history.view_all", "resources.view"],
    "Member": ["bots.view", "workflows.run"],
}


def add_defaults(workspace_id: int) -> None:
    for name, keys in DEFAULTS.items():
        UserRole.objects.create(workspace_id=workspace_id, name=name, permissions=_known(keys))


def is_default(role: UserRole) -> bool:
    """Whether every new workspace has this role anyway."""
    shipped = DEFAULTS.get(role.name)
    return bool(shipped and not role.sso_groups and role.permissions == _known(shipped))


def _known(keys: Iterable[str]) -> list[str]:
    return [key for key in keys if key == gates.EVERYTHING or key in permissions]


def managed(actor: Actor) -> QuerySet[UserRole]:
    actor.require("members.manage")
    return roles_of(actor)


def lacking(actor: Actor, roles: Iterable[UserRole]) -> list[str]:
    """The permissions of these roles that the actor does not hold."""
    return sorted({key for role in roles for key in _known(role.permissions) if not actor.can(key)})


def require_held(actor: Actor, roles: Iterable[UserRole]) -> None:
    if keys := lacking(actor, roles):
        names = "every permission (*)" if gates.EVERYTHING in keys else ", ".join(keys)
        raise PermissionDenied(
            f"You can give or take only rights that you hold. This needs {names}."
        )


@transaction.atomic
def save_role(*, actor: Actor, role: UserRole | None, data: dict[str, Any]) -> UserRole:
    actor.require("members.manage")
    values = validate(UserRoleSchema, data, role, actor=actor)
    role = role or UserRole(workspace_id=actor.workspace_id)
    if set(values.get("permissions", ())) == set(role.permissions):
        values.pop("permissions", None)
    if any(getattr(role, key) != value for key, value in values.items()):
        require_held(actor, [role, UserRole(permissions=values.get("permissions", []))])
        audit.save(actor, "user_role", role, values)
        gates.changed()
    return role


@transaction.atomic
def delete_role(*, actor: Actor, role: UserRole) -> None:
    """A bot that was open to this role alone is left to managers."""
    actor.require("members.manage")
    require_held(actor, [role])
    if role.memberships.exists():
        raise Refused(f"People still have the role {role}. Give them another first.")
    Group.objects.filter(name=gates.of_role(role.pk)).delete()
    audit.delete(actor, "user_role", role)
