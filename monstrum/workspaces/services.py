import secrets
from typing import Any

from django.db import transaction
from rest_framework import serializers

from monstrum.audit import log as audit
from monstrum.core.actor import Actor, permissions
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Choice, ModelSchema, validate
from monstrum.workspaces import access
from monstrum.workspaces.models import ApiToken, User, Workspace


class TokenSchema(ModelSchema):
    class Meta:
        model = ApiToken
        fields = ["name", "scopes", "expires_at"]

    def get_fields(self) -> dict[str, Any]:
        scopes = serializers.ListField(child=Choice(list(permissions)), required=False)
        return {**super().get_fields(), "scopes": scopes}


def find_id(name: str) -> int | None:
    return Workspace.objects.filter(name=name.strip().lower()).values_list("pk", flat=True).first()


@transaction.atomic
def command_line_actor(workspace: str, *, create: bool = False) -> Actor:
    """Whoever can run commands holds the keys already, and acts as a superuser."""
    if known := find_id(workspace):
        return Actor.system(known, "command line", "cli")
    if not create:
        raise Invalid(f"There is no workspace named {workspace}.")
    with at("workspace"):
        name = serializers.SlugField(max_length=60).run_validation(workspace).lower()
    actor = Actor.system(Workspace.objects.create(name=name).pk, "command line", "cli")
    audit.record(actor, "workspace.created", name)
    return actor


@transaction.atomic
def create_token(*, actor: Actor, user: User, data: dict[str, Any]) -> str:
    """Return the new token. It cannot be shown again."""
    if not access.actor_for(user, actor.workspace_id):
        raise Invalid(f"{user} is not an active member of this workspace.")
    secret = "mst_" + secrets.token_urlsafe(32)
    token = ApiToken(workspace_id=actor.workspace_id, digest=access.token_digest(secret))
    audit.save(actor, "token", token, {**validate(TokenSchema, data), "user": user})
    return secret
