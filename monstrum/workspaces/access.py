"""Turns a signed-in person or a token into an `Actor`. Nothing here is cached."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from django.db.models import CharField, QuerySet

from monstrum.core.actor import Actor, permissions
from monstrum.core.prepared import Param, Select
from monstrum.workspaces.gates import EVERYTHING
from monstrum.workspaces.models import ApiToken, Membership, User, Workspace

# In an origin: the scopes of the API token, or the gateway, through which the work started.
TOKEN_SCOPES = "token_scopes"

_token = Select(
    lambda: ApiToken.objects.filter(digest=Param("digest", CharField())).select_related("user")
)
_user = Select(lambda: User.objects.filter(pk=Param("id")))
_roles = Select(
    lambda: Membership.objects.filter(workspace=Param("workspace"), user=Param("user")).values_list(
        "roles__id", "roles__permissions"
    )
)


def workspaces_of(user: User) -> QuerySet[Workspace]:
    rows = Workspace.objects.order_by("id")
    return rows if user.is_superuser else rows.filter(memberships__user=user)


def actor_for(user: User, workspace_id: int, via: str = "console") -> Actor | None:
    """None when the person is deactivated or does not belong to the workspace."""
    if not user.is_active:
        return None
    roles = [] if user.is_superuser else _roles(workspace=workspace_id, user=user.pk)
    if not (roles or user.is_superuser):
        return None
    held = frozenset(key for _, keys in roles for key in keys or ())
    return Actor(
        workspace_id=workspace_id,
        name=user.username,
        via=via,
        user_id=user.pk,
        permissions=held.union(permissions) if EVERYTHING in held else held,
        role_ids=frozenset(role_id for role_id, _ in roles if role_id),
        is_superuser=user.is_superuser,
    )


def actor_by_id(user_id: int | None, workspace_id: int, via: str = "console") -> Actor | None:
    """A person's rights as they are now, with no token to narrow them."""
    found = _user(id=user_id) if user_id else []
    return actor_for(found[0], workspace_id, via) if found else None


def limits_of(actor: Actor) -> dict[str, Any]:
    """What belongs in the origin of work that this actor starts, for `actor_behind` to read."""
    return {TOKEN_SCOPES: sorted(actor.scopes)} if actor.scopes else {}


def actor_behind(
    user_id: int | None, workspace_id: int, via: str, origin: Mapping[str, Any]
) -> Actor | None:
    """The rights of work started earlier: the person's now, within the token that they used."""
    actor = actor_by_id(user_id, workspace_id, via)
    return narrowed(actor, origin.get(TOKEN_SCOPES, ())) if actor else None


def narrowed(actor: Actor, scopes: Collection[str]) -> Actor:
    """The actor with only these of their permissions. No scopes means no limit."""
    if not scopes:
        return actor
    held = frozenset(key for key in permissions if key in scopes and actor.can(key))
    return replace(actor, permissions=held, is_superuser=False, scopes=frozenset(scopes))


def token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def find_token(authorization: str) -> tuple[ApiToken, Actor] | None:
    """Check an `Authorization: Bearer` header."""
    scheme, _, secret = authorization.strip().partition(" ")
    found = _token(digest=token_digest(secret.strip())) if scheme.lower() == "bearer" else []
    for token in found:
        if not token.expired and (actor := actor_for(token.user, token.workspace_id, "api")):
            return token, narrowed(actor, token.scopes)
    return None


def authenticate(authorization: str) -> tuple[User, Actor] | None:
    found = find_token(authorization)
    return (found[0].user, found[1]) if found else None
