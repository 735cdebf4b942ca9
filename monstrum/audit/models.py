import json
from functools import cached_property
from typing import Any

from django.db import models


class Entry(models.Model):
    """One thing that happened. It holds ids, not foreign keys, so it outlives what it names."""

    at = models.DateTimeField()
    workspace_id = models.BigIntegerField()
    actor = models.CharField(max_length=200)
    user_id = models.BigIntegerField(null=True)
    via = models.CharField(max_length=20)
    action = models.CharField(max_length=60)
    target = models.CharField(max_length=300, blank=True)
    bot_id = models.BigIntegerField(null=True)
    task_id = models.UUIDField(null=True)
    payload = models.TextField()  # JSON, kept as the very text that was digested.
    digest = models.CharField(max_length=64)
    mac = models.CharField(max_length=64)
    seq = models.BigIntegerField(null=True)  # Its place in the chain, once it is sealed.
    link = models.CharField(max_length=64, blank=True, default="")
    erasure = models.CharField(max_length=64, blank=True, default="")  # Signs an emptied payload.

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["task_id", "id"]),
            models.Index(fields=["workspace_id", "id"]),
            models.Index(fields=["id"], condition=models.Q(seq=None), name="unsealed_entries"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["seq"], condition=models.Q(seq__isnull=False), name="one_entry_a_place"
            )
        ]

    @cached_property
    def data(self) -> dict[str, Any]:
        """Empty once it is erased."""
        try:
            return json.loads(self.payload or "{}")
        except ValueError:
            return {"error": "This entry has been tampered with. Run `monstrum audit verify`."}


class Head(models.Model):
    """The end of the chain: one signed row, which the sealer locks while it works."""

    seq = models.BigIntegerField(default=0)
    link = models.CharField(max_length=64, default="0" * 64)
    # SQLite never skips an id, so a gap after this one is a removal, even before sealing.
    ids_follow = models.BigIntegerField(null=True)
    mac = models.CharField(max_length=64)

    def __str__(self) -> str:
        return f"{self.seq}:{self.link}"
