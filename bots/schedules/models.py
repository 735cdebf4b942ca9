from django.db import models
from django.urls import reverse

from bots.models import Bot
from bots.schedules import timing
from monstrum.core.ids import new_id
from monstrum.workspaces.models import Workspace


class Schedule(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    bot = models.ForeignKey(Bot, models.CASCADE, related_name="schedules")
    name = models.CharField(max_length=100)
    cron = models.CharField(max_length=200)
    timezone = models.CharField(max_length=64, default="UTC")
    instruction = models.TextField(blank=True)
    workflow = models.CharField(max_length=60, blank=True)  # A name. Empty sends the bot a task.
    deliver_to = models.CharField(max_length=500, blank=True)
    enabled = models.BooleanField(default=True)

    sender = models.JSONField()  # A `senders.Sender`.
    self_made = models.BooleanField(default=False)
    next_run_at = models.DateTimeField(null=True, db_index=True)  # None while disabled.
    last_run_at = models.DateTimeField(null=True)
    failures = models.PositiveIntegerField(default=0)  # In a row.

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["workspace", "bot", "name"], name="schedule_name")
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("schedule", args=[self.bot.slug, self.pk])

    @property
    def target(self) -> str:
        return "workflow" if self.workflow else "task"

    @property
    def description(self) -> str:
        return timing.describe(self.cron, self.timezone)


class Firing(models.Model):
    """One due time of a schedule, and what came of it."""

    class Status(models.TextChoices):
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"
        SKIPPED = "skipped"

    id = models.UUIDField(primary_key=True, default=new_id)
    schedule = models.ForeignKey(Schedule, models.CASCADE, related_name="firings")
    due_at = models.DateTimeField(db_index=True)
    manual = models.BooleanField(default=False)
    target = models.CharField(max_length=20)
    started = models.UUIDField(null=True, db_index=True)  # The task or the workflow run.
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    reason = models.TextField(blank=True)
    delivered_to = models.CharField(max_length=500, blank=True)
    delivery_error = models.TextField(blank=True)  # The destination refused it outright.

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["schedule"], condition=models.Q(status="running"), name="one_open_firing"
            )
        ]

    @property
    def delivery_key(self) -> str:
        return f"schedule:{self.pk}"
