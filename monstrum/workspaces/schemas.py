from datetime import datetime
from typing import Any

from django.utils import timezone
from rest_framework import serializers
from yarl import URL

from monstrum.core.actor import Actor, permissions
from monstrum.core.errors import Invalid
from monstrum.core.schema import Address, Choice, Lines, ModelSchema, Name, Named, Secret
from monstrum.workspaces.gates import EVERYTHING
from monstrum.workspaces.models import (
    ApiToken,
    IdentityProvider,
    Invitation,
    Membership,
    User,
    UserRole,
    Workspace,
)


def roles_of(actor: Actor) -> Any:
    return UserRole.objects.filter(workspace=actor.workspace_id)


def _keys(choices: dict[str, str], **kwargs: Any) -> serializers.ListField:
    style = {"widget": "checkboxes", "template": "workspaces/_permissions.html"}
    child = Choice([*choices.items()])
    return serializers.ListField(child=child, required=False, style=style, **kwargs)


def _roles(**kwargs: Any) -> serializers.ManyRelatedField:
    return serializers.ManyRelatedField(child_relation=Named(roles_of), **kwargs)


class WorkspaceSchema(ModelSchema):
    name = serializers.SlugField(max_length=60, help_text="Letters, digits and dashes.")

    class Meta:
        model = Workspace
        fields = ["name"]

    def validate_name(self, name: str) -> str:
        return self.unique(Workspace.objects.all(), "name", name.lower())


class UserRoleSchema(ModelSchema):
    name = Name()
    sso_groups = Lines(
        "okta:platform-team",
        label="Single sign-on groups",
        help_text="One provider:group a line; provider:* is everyone. Each sign-in gives or takes the role to match.",
    )

    class Meta:
        model = UserRole
        fields = ["name", "permissions", "sso_groups"]

    def get_fields(self) -> dict[str, Any]:
        keys = _keys({EVERYTHING: "Everything, also what later releases add", **permissions})
        return {**super().get_fields(), "permissions": keys}

    def validate_name(self, name: str) -> str:
        return self.unique(roles_of(self.context["actor"]), "name", name)

    def validate_permissions(self, keys: list[str]) -> list[str]:
        return [EVERYTHING] if EVERYTHING in keys else sorted(set(keys))

    def validate_sso_groups(self, lines: list[str]) -> list[str]:
        known = [*IdentityProvider.objects.values_list("name", flat=True)]
        entries = []
        for line in lines:
            provider, _, group = (part.strip() for part in line.partition(":"))
            if provider.lower() not in known or not group:
                names = ", ".join(known) or "none is set up yet"
                raise Invalid(f"Write {line} as provider:group. The providers are: {names}.")
            entries.append(f"{provider.lower()}:{group}")
        return [*dict.fromkeys(entries)]


class MemberSchema(ModelSchema):
    username = serializers.CharField(source="user.username", read_only=True)
    email = serializers.CharField(source="user.email", read_only=True)
    active = serializers.BooleanField(source="user.is_active", read_only=True)
    roles = _roles(help_text="A person holds the permissions of all their roles.")

    class Meta:
        model = Membership
        fields = ["username", "email", "active", "roles", "email_vouched"]
        extra_kwargs = {
            "email_vouched": {
                "label": "I vouch for their email address",
                "help_text": "A gateway that links members by email may then link them.",
            }
        }


class UserSchema(ModelSchema):
    active = serializers.BooleanField(source="is_active", required=False)
    superuser = serializers.BooleanField(source="is_superuser", required=False)

    class Meta:
        model = User
        fields = ["username", "email", "active", "superuser", "last_login"]
        read_only_fields = ["username", "email", "last_login"]


class InvitationSchema(ModelSchema):
    roles = _roles(allow_empty=False, error_messages={"empty": "Choose at least one role."})
    days = serializers.IntegerField(
        label="Valid for (days)", min_value=1, max_value=30, default=7, write_only=True
    )
    invited_by = serializers.CharField(read_only=True)
    url = serializers.CharField(read_only=True, help_text="Given once, when it is made.")

    class Meta:
        model = Invitation
        fields = ["id", "name", "email", "roles", "days", "invited_by", "expires_at", "url"]
        read_only_fields = ["expires_at"]
        extra_kwargs = {
            "name": {
                "label": "For",
                "help_text": "A note for you. Whoever has the link can use it.",
            },
            "email": {"help_text": "If they join with this address, it counts as verified."},
        }


class TokenSchema(ModelSchema):
    user = serializers.CharField(read_only=True)
    days = serializers.IntegerField(
        label="Expires after (days)",
        min_value=1,
        max_value=3650,
        required=False,
        allow_null=True,
        write_only=True,
        initial=90,
        style={"placeholder": "Never", "width": 6},
    )
    token = serializers.CharField(read_only=True, help_text="Given once, when it is made.")

    class Meta:
        model = ApiToken
        fields = ["id", "name", "user", "scopes", "days", "expires_at", "created_at", "token"]
        extra_kwargs = {"name": {"style": {"placeholder": "Deploy script", "width": 6}}}

    def get_fields(self) -> dict[str, Any]:
        holder = self.context.get("holder")
        held = {key: text for key, text in permissions.items() if not holder or holder.can(key)}
        scopes = _keys(held, help_text="With none chosen, the token has all of your rights.")
        return {**super().get_fields(), "scopes": scopes}

    def validate_expires_at(self, moment: datetime | None) -> datetime | None:
        if moment and moment <= timezone.now():
            raise Invalid("This time has passed.")
        return moment


class IdentityProviderSchema(ModelSchema):
    name = serializers.SlugField(
        max_length=40,
        help_text="Part of the redirect URI, so it cannot change later.",
        style={"placeholder": "okta", "width": 6},
    )
    issuer = Address(
        label="Issuer URL", max_length=500, style={"placeholder": "https://id.example.org"}
    )
    client_secret = Secret()

    class Meta:
        model = IdentityProvider
        fields = ["name", "label", "issuer", "client_id", "client_secret", "scopes", "groups_claim"]
        extra_kwargs = {
            "label": {"help_text": "Shown on the sign-in page.", "style": {"width": 6}},
            "client_id": {"label": "Client ID"},
            "scopes": {"help_text": "Some providers also need groups.", "style": {"width": 6}},
            "groups_claim": {
                "help_text": "Dots reach inside: realm_access.roles.",
                "style": {"width": 6},
            },
        }

    def validate_name(self, name: str) -> str:
        if self.instance and name.lower() != self.instance.name:
            raise Invalid("The name cannot change. Change the label instead.")
        return self.unique(IdentityProvider.objects.all(), "name", name.lower())

    def validate_issuer(self, issuer: str) -> str:
        url = URL(issuer)
        if url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "::1"):
            raise Invalid("Use https: the connection is what proves who is answering.")
        return issuer.removesuffix("/.well-known/openid-configuration").rstrip("/")

    def validate_scopes(self, scopes: str) -> str:
        return " ".join(dict.fromkeys(["openid", *scopes.replace(",", " ").split()]))
