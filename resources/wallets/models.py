from django.db import models
from django.utils import timezone

from resources.models import Resource


class Wallet(models.Model):
    """One account on one chain. Whoever holds its lease may choose the next nonce."""

    chain_id = models.BigIntegerField()
    address = models.CharField(max_length=42)
    holder = models.UUIDField(null=True)
    held_until = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain_id", "address"], name="one_wallet")]


class Transfer(models.Model):
    """A signed transaction. It is stored, and counts against the limits, before it is sent."""

    class State(models.TextChoices):
        UNKNOWN = "unknown"  # The node may or may not have it.
        SENT = "sent"
        REJECTED = "rejected"  # The only state that does not count.
        CONFIRMED = "confirmed"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True)  # The call's.
    resource = models.ForeignKey(Resource, models.CASCADE, db_index=False, related_name="transfers")
    wallet = models.ForeignKey(Wallet, models.PROTECT, related_name="transfers")
    bot_name = models.CharField(max_length=100)
    limit_keys = models.JSONField()  # The bindings and delegate entries that it counts against.
    recipient = models.CharField(max_length=42)
    asset = models.CharField(max_length=20)
    # Decimal texts in whole units: no column type holds 256 bits exactly on both databases.
    amount = models.CharField(max_length=120)
    max_fee = models.CharField(max_length=120)
    nonce = models.BigIntegerField()
    hash = models.CharField(max_length=66)
    state = models.CharField(max_length=10, choices=State, default=State.UNKNOWN)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-created_at"]
        indexes = [models.Index(fields=["resource", "created_at"])]
