from contextlib import suppress
from typing import Any

from django.db import models

from bots.models import Bot
from monstrum.core.leases import Leased
from monstrum.core.secrets import SealedField, UnreadableSecret, unseal
from monstrum.workspaces.models import Workspace


class Resource(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="resources")
    name = models.CharField(max_length=60)
    type = models.CharField(max_length=40)
    description = models.CharField(max_length=500, blank=True)
    config = models.JSONField(default=dict)
    trusted = models.BooleanField(default=False)
    timeout_seconds = models.PositiveIntegerField(default=60)
    read_only_tools = models.JSONField(default=list)
    # What discovery found: see `resources.discovery`.
    discovered = models.JSONField(default=list)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="resource_name")]

    def __str__(self) -> str:
        return self.name


class Health(models.Model):
    """The last check of a resource. It is apart from the resource, which every turn reads."""

    resource = models.OneToOneField(Resource, models.CASCADE, primary_key=True)
    ok = models.BooleanField(null=True)
    detail = models.TextField(blank=True)
    checked_at = models.DateTimeField(null=True)
    due_at = models.DateTimeField(null=True, db_index=True)  # The next periodic check.


class Credential(Leased):
    """Its lease is held while its tokens are refreshed."""

    resource = models.ForeignKey(Resource, models.CASCADE, related_name="credentials")
    name = models.CharField(max_length=60)
    secret = SealedField()
    keys = models.JSONField(default=list)  # Which of the type's fields the secret holds.
    tokens = SealedField(default="")  # What an OAuth sign-in gave. Never exported.
    reconnect = models.BooleanField(default=False)  # The sign-in has lapsed.

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["resource", "name"], name="credential_name")]

    def __str__(self) -> str:
        return f"{self.resource}/{self.name}"

    @property
    def owner(self) -> str:
        return f"resource:{self.resource_id}"

    @property
    def connected(self) -> bool:
        """Whether it holds the tokens of an OAuth sign-in."""
        with suppress(UnreadableSecret):
            return bool(self.tokens) and "access_token" in unseal(self.tokens, self.owner)
        return False

    def reveal(self) -> dict[str, Any]:
        return unseal(self.secret, self.owner)


class BotRole(models.Model):
    """A named set of bindings. A bot that has the role also has those of its ancestors."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="bot_roles")
    name = models.CharField(max_length=60)
    description = models.CharField(max_length=500, blank=True)
    parent = models.ForeignKey("self", models.RESTRICT, null=True, related_name="children")
    # Itself and its ancestors, so that one query finds all that a bot holds.
    lineage = models.ManyToManyField("self", symmetrical=False, related_name="heirs")
    bots = models.ManyToManyField(Bot, related_name="bot_roles")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="bot_role_name")]

    def __str__(self) -> str:
        return self.name


class Binding(models.Model):
    """A grant of one resource, to a bot or to a role."""

    class Approval(models.TextChoices):
        WHEN_TAINTED = "when_tainted", "When the conversation holds outside text"
        ALWAYS = "always", "For every call"
        NEVER = "never", "Never"

    class Audience(models.TextChoices):
        MEMBERS = "members", "Members of the workspace"
        EVERYONE = "everyone", "Everyone, strangers too"

    bot = models.ForeignKey(Bot, models.CASCADE, null=True, related_name="bindings")
    role = models.ForeignKey(BotRole, models.CASCADE, null=True, related_name="bindings")
    resource = models.ForeignKey(Resource, models.RESTRICT, related_name="bindings")
    credential = models.ForeignKey(Credential, models.RESTRICT, null=True, related_name="bindings")
    operations = models.JSONField(default=list)
    scope = models.JSONField(default=dict)
    ask = models.JSONField(default=list)
    approval = models.CharField(max_length=20, choices=Approval, default=Approval.WHEN_TAINTED)
    forbid_self_approval = models.BooleanField(default=False)
    audience = models.CharField(max_length=10, choices=Audience, default=Audience.MEMBERS)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.CheckConstraint(
                condition=models.Q(bot__isnull=True, role__isnull=False)
                | models.Q(bot__isnull=False, role__isnull=True),
                name="binding_has_one_holder",
            )
        ]

    def __str__(self) -> str:
        return f"{self.holder} to {self.resource}"

    @property
    def holder(self) -> Bot | BotRole:
        holder = self.role or self.bot
        assert holder
        return holder
