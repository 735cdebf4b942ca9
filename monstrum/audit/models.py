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

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["task_id", "id"]),
            models.Index(fields=["workspace_id", "id"]),
        ]

    @cached_property
    def data(self) -> dict[str, Any]:
        return json.loads(self.payload or "{}")
