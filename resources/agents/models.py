from django.db import models
from django.utils import timezone

from monstrum.workspaces.models import Workspace


class Agent(models.Model):
    """A `monstrum-agent` program on some machine, which dials in and offers its tools."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="agents")
    name = models.CharField(max_length=30)
    description = models.CharField(max_length=500, blank=True)
    # The SHA-256 of its key. Null when it has none, which the unique index allows many times.
    digest = models.CharField(max_length=64, unique=True, null=True)  # noqa: DJ001
    # Its one open socket. The process that holds it keeps `online_until` in the future.
    connection = models.UUIDField(null=True)
    online_until = models.DateTimeField(null=True)
    seen_at = models.DateTimeField(null=True)
    # What the program last reported.
    hostname = models.CharField(max_length=255, blank=True)
    version = models.CharField(max_length=40, blank=True)
    sources = models.JSONField(default=dict)  # For each source of tools: "" or why it is down.

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="agent_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def online(self) -> bool:
        return bool(self.connection and self.online_until and self.online_until > timezone.now())

    @property
    def has_key(self) -> bool:
        return self.digest is not None
