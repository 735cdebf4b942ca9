import secrets
from decimal import Decimal

from django.db import models

from bots.history.models import Conversation
from bots.models import Bot
from monstrum.core.console import public_url
from monstrum.core.ids import new_id
from monstrum.workspaces.models import Workspace


def new_key() -> str:
    return secrets.token_urlsafe(24)


class Share(models.Model):
    """A public, read-only copy of a conversation as it was when it was shared."""

    id = models.UUIDField(primary_key=True, default=new_id)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="shares")
    token = models.CharField(max_length=32, unique=True, default=new_key)  # Never in the log.
    title = models.CharField(max_length=200)
    bot_name = models.CharField(max_length=100)
    tool_details = models.BooleanField(default=False)
    snapshot = models.JSONField()  # Turns, as lists of pieces. It holds only what the page shows.
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return str(self.pk)

    @property
    def url(self) -> str:
        return public_url("shared", self.token)


class Embed(models.Model):
    """How one workspace offers a bot to anonymous visitors."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, db_index=False, related_name="+")
    bot = models.ForeignKey(Bot, models.CASCADE, related_name="embeds")
    key = models.CharField(max_length=32, unique=True, default=new_key)
    enabled = models.BooleanField(default=False)
    origins = models.JSONField(default=list)
    messages_per_minute = models.PositiveIntegerField(default=10)  # From one network address.
    messages_per_hour = models.PositiveIntegerField(default=600)  # From all visitors together.
    daily_cap_usd = models.DecimalField(
        max_digits=15, decimal_places=6, null=True, default=Decimal(5)
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "bot"], name="one_embed")]

    def __str__(self) -> str:
        return str(self.bot)

    @property
    def url(self) -> str | None:
        return public_url("embed", self.key) if self.enabled else None

    @property
    def script_url(self) -> str | None:
        return public_url("embed-widget", self.key) if self.enabled else None
