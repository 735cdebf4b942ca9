from django.db import models
from django.utils import timezone

from bots.history.models import Task
from monstrum.workspaces.models import Workspace


class Ticket(models.Model):
    class Status(models.TextChoices):
        OPEN = "open"
        PENDING = "pending"
        CLOSED = "closed"

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    title = models.CharField(max_length=200)
    description = models.TextField(blank=True)
    status = models.CharField(max_length=10, choices=Status, default=Status.OPEN)
    answer = models.TextField(blank=True)
    requester = models.CharField(max_length=200)
    contact = models.CharField(max_length=200, blank=True)
    owner = models.CharField(max_length=64, blank=True, db_index=True)  # See `tools.owner_of`.
    tainted = models.BooleanField(default=False)  # Its text came from outside.
    task = models.ForeignKey(Task, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"#{self.pk} {self.title}"
