"""The one-time link that makes the first account."""

from typing import Any

from django.contrib.auth import password_validation
from django.core import signing
from django.db import transaction
from django.http import Http404

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.console import public_url
from monstrum.core.schema import ModelSchema, Secret, validate
from monstrum.workspaces.models import Membership, User, Workspace

_SALT = "monstrum.setup"
_LIFETIME_SECONDS = 24 * 3600


class AccountSchema(ModelSchema):
    password = Secret(
        required=True,
        allow_blank=False,
        trim_whitespace=False,
        validators=[password_validation.validate_password],
        help_text="At least 8 characters.",
    )

    class Meta:
        model = User
        fields = ["username", "email", "password"]
        extra_kwargs = {"username": {"help_text": ""}, "email": {"label": "Email"}}

    def validate_username(self, username: str) -> str:
        return self.unique(User.objects.all(), "username", username)

    def validate_email(self, email: str) -> str:
        return email and self.unique(User.objects.all(), "email", email.lower())


def is_needed() -> bool:
    return not User.objects.filter(is_superuser=True).exists()


def link() -> str | None:
    return public_url("setup", signing.dumps("", salt=_SALT)) if is_needed() else None


def check(token: str) -> None:
    try:
        signing.loads(token, salt=_SALT, max_age=_LIFETIME_SECONDS)
    except signing.BadSignature:
        raise Http404 from None
    if not is_needed():
        raise Http404


@transaction.atomic
def create_first_administrator(*, token: str, data: dict[str, Any]) -> User:
    workspace = Workspace.objects.select_for_update().get(name="default")  # One winner.
    check(token)
    user = User.objects.create_superuser(**validate(AccountSchema, data))
    Membership.objects.create(workspace=workspace, user=user)
    audit.record(Actor(workspace.pk, user.username, "console", user.pk), "user.created", user)
    return user
