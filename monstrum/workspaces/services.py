"""Workspaces and API tokens."""

import secrets
from datetime import timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from monstrum.core.schema import validate
from monstrum.workspaces import access, gates, roles
from monstrum.workspaces.models import ApiToken, Membership, User, Workspace
from monstrum.workspaces.schemas import TokenSchema, WorkspaceSchema


def find_id(name: str) -> int | None:
    return Workspace.objects.filter(name=name.strip().lower()).values_list("pk", flat=True).first()


@transaction.atomic
def command_line_actor(workspace: str, *, create: bool = False) -> Actor:
    """Whoever can run commands holds the keys already, and acts as a superuser."""
    if not (known := find_id(workspace)):
        if not create:
            raise Invalid(f"There is no workspace named {workspace}.")
        try:
            maker = Actor.system(0, "command line", "cli")
            known = create_workspace(actor=maker, data={"name": workspace}).pk
        except Invalid as error:
            raise Invalid({"workspace": error.detail["name"]}) from None  # type: ignore[call-overload]
    return Actor.system(known, "command line", "cli")


@transaction.atomic
def create_workspace(*, actor: Actor, data: dict[str, Any]) -> Workspace:
    actor.require(gates.SUPERUSER)
    workspace = Workspace.objects.create(**validate(WorkspaceSchema, data))
    roles.add_defaults(workspace.pk)
    if actor.user_id:
        Membership.objects.create(workspace=workspace, user_id=actor.user_id)
    there = Actor(workspace.pk, actor.name, actor.via, actor.user_id)
    audit.record(there, "workspace.created", workspace)
    return workspace


def visible_tokens(actor: Actor) -> QuerySet[ApiToken]:
    rows = ApiToken.objects.filter(workspace=actor.workspace_id).select_related("user")
    return (rows if actor.can("members.manage") else rows.filter(user=actor.user_id)).order_by(
        "-id"
    )


@transaction.atomic
def issue_token(
    *, actor: Actor, user: User, data: dict[str, Any], parent: ApiToken | None = None
) -> tuple[ApiToken, str]:
    """The token and its secret. One made with a `parent` token is no wider and lives no longer."""
    if user.pk != actor.user_id:
        actor.require(gates.SUPERUSER)
    if not (holder := access.actor_for(user, actor.workspace_id)):
        raise Invalid(f"{user} is not an active member of this workspace.")
    values = validate(TokenSchema, data)
    if missing := [key for key in values.get("scopes", ()) if not holder.can(key)]:
        raise Invalid({"scopes": f"{user} does not hold {', '.join(missing)}."})
    ends = [values.get("expires_at"), parent.expires_at if parent else None]
    if days := values.pop("days", None):
        ends.append(timezone.now() + timedelta(days=days))
    values["expires_at"] = min(filter(None, ends), default=None)
    if parent and parent.scopes:
        values["scopes"] = values.get("scopes") or parent.scopes
        _require_within(parent, values["scopes"])
    secret = "mst_" + secrets.token_urlsafe(32)
    token = ApiToken(workspace_id=actor.workspace_id, digest=access.token_digest(secret))
    audit.save(actor, "token", token, {**values, "user": user})
    return token, secret


def create_token(*, actor: Actor, user: User, data: dict[str, Any]) -> str:
    """Return the new token. It cannot be shown again."""
    return issue_token(actor=actor, user=user, data=data)[1]


@transaction.atomic
def revoke_token(*, actor: Actor, token: ApiToken, parent: ApiToken | None = None) -> None:
    if token.user_id != actor.user_id:
        actor.require("members.manage")
    elif parent and parent.scopes and not actor.can("members.manage"):
        _require_within(parent, token.scopes)
    audit.delete(actor, "token", token)
    gates.changed()


def _require_within(parent: ApiToken, scopes: list[str]) -> None:
    if not scopes or not set(scopes) <= set(parent.scopes):
        raise PermissionDenied(f"This token is limited to {', '.join(parent.scopes)}.")
