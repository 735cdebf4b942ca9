from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from bots.history.models import Task
from bots.models import Bot
from monstrum.core.ids import new_id
from monstrum.core.leases import Leased
from monstrum.core.secrets import SealedField
from monstrum.workspaces.models import User, Workspace

OUTSIDE = -1  # The `item` of a step that is in no loop.


class Workflow(models.Model):
    class Status(models.TextChoices):
        DRAFT = "draft"
        ACTIVE = "active"
        DISABLED = "disabled"

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    name = models.CharField(max_length=60)
    description = models.TextField(blank=True)
    status = models.CharField(max_length=10, choices=Status, default=Status.DRAFT)
    inputs = models.JSONField(default=list)
    nodes = models.JSONField(default=list)
    version = models.PositiveIntegerField(default=1)
    webhook_secret = SealedField(blank=True)
    sender = models.JSONField(default=dict)  # Whom the webhook's runs act as.

    class Meta:
        ordering = ["name", "id"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="workflow_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("workflow", args=[self.name])

    @property
    def owner(self) -> str:
        return f"workflow:{self.workspace_id}"


class Binding(models.Model):
    """How a bot offers a workflow. Without a row it is unbound."""

    class Mode(models.TextChoices):
        AUTO = "auto", "AI Auto"
        COMMAND = "command", "Command"
        BOTH = "both", "Auto + Command"

    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="bindings")
    bot = models.ForeignKey(Bot, models.CASCADE, related_name="+")
    mode = models.CharField(max_length=10, choices=Mode)
    command = models.CharField(max_length=32, blank=True)
    audience = models.CharField(max_length=10, default="members")

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["workflow", "bot"], name="workflow_binding")]

    def __str__(self) -> str:
        return self.workflow.name


class Run(Leased):
    id = models.UUIDField(primary_key=True, default=new_id)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    workflow = models.ForeignKey(Workflow, models.SET_NULL, null=True, related_name="runs")
    name = models.CharField(max_length=60)
    version = models.PositiveIntegerField()
    definition = models.TextField()  # Its nodes as JSON, as they were when it started.
    trigger = models.CharField(max_length=10)  # console, api, schedule, webhook, bot or command
    key = models.CharField(max_length=100, blank=True)  # The same key starts no second run.
    sender = models.JSONField()  # A `bots.schedules.senders.Sender`.
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    caller = models.ForeignKey(Task, models.SET_NULL, null=True, related_name="+")
    call_id = models.UUIDField(null=True)  # The caller's suspended call.

    input = models.JSONField(default=dict)
    status = models.CharField(max_length=10, choices=Task.Status, default=Task.Status.PENDING)
    output = models.JSONField(null=True)
    tainted = models.BooleanField(default=False)  # Of the output.
    error = models.TextField(blank=True)
    wake_at = models.DateTimeField(null=True, default=timezone.now)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["wake_at"], condition=Q(finished_at=None), name="unfinished_runs")
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["workflow", "key"], condition=~Q(key=""), name="run_key"
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} {self.id.hex[-8:]}"

    def get_absolute_url(self) -> str:
        return reverse("workflow-run", args=[self.pk])


class Step(models.Model):
    """One node of one run, for one item of its loop."""

    class Status(models.TextChoices):
        RUNNING = "running"
        WAITING = "waiting"
        COMPLETED = "completed"
        FAILED = "failed"
        SKIPPED = "skipped"
        CANCELLED = "cancelled"

    id = models.UUIDField(primary_key=True, default=new_id)
    run = models.ForeignKey(Run, models.CASCADE, db_index=False, related_name="steps")
    node = models.CharField(max_length=40)
    type = models.CharField(max_length=20)
    item = models.IntegerField(default=OUTSIDE)
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)
    port = models.CharField(max_length=10, blank=True)  # The way out that it took.
    input = models.JSONField(null=True)
    output = models.JSONField(null=True)
    error = models.TextField(blank=True)
    tainted = models.BooleanField(default=False)
    tries = models.PositiveIntegerField(default=0)
    task = models.ForeignKey(Task, models.SET_NULL, null=True, related_name="+")
    wake_at = models.DateTimeField(null=True)  # Its timeout, its wait's end, or its next try.
    retrying = models.BooleanField(default=False)
    items = models.PositiveIntegerField(default=0)  # A loop's: how many it has.
    begun = models.PositiveIntegerField(default=0)  # A loop's: how many it has started.
    closed = models.BooleanField(default=False)  # Its item is over, so the engine does not load it.
    started_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(fields=["run", "closed"], name="steps_in_play"),
            models.Index(fields=["run"], condition=Q(finished_at=None), name="unfinished_steps"),
        ]
        constraints = [models.UniqueConstraint(fields=["run", "node", "item"], name="one_step")]

    @property
    def delivery_key(self) -> str:
        return f"workflow:{self.pk}"
