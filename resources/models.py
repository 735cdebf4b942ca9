from typing import Any

from django.db import models

from bots.models import Bot
from monstrum.core.secrets import SealedField, unseal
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


class Credential(models.Model):
    resource = models.ForeignKey(Resource, models.CASCADE, related_name="credentials")
    name = models.CharField(max_length=60)
    secret = SealedField()
    keys = models.JSONField(default=list)  # Which of the type's fields the secret holds.

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["resource", "name"], name="credential_name")]

    def __str__(self) -> str:
        return f"{self.resource}/{self.name}"

    @property
    def owner(self) -> str:
        return f"resource:{self.resource_id}"

    def reveal(self) -> dict[str, Any]:
        return unseal(self.secret, self.owner)


class Binding(models.Model):
    class Approval(models.TextChoices):
        WHEN_TAINTED = "when_tainted", "When the conversation holds outside text"
        ALWAYS = "always", "For every call"
        NEVER = "never", "Never"

    class Audience(models.TextChoices):
        MEMBERS = "members", "Members of the workspace"
        EVERYONE = "everyone", "Everyone, strangers too"

    bot = models.ForeignKey(Bot, models.CASCADE, related_name="bindings")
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

    def __str__(self) -> str:
        return f"{self.bot} to {self.resource}"
