from decimal import Decimal
from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Q
from django.utils import timezone

from bots.models import Bot
from monstrum.core.ids import new_id
from monstrum.core.leases import Leased
from monstrum.core.money import to_usd
from monstrum.providers.messages import Message as Neutral
from monstrum.providers.messages import Part
from monstrum.workspaces.models import User, Workspace


class Conversation(models.Model):
    class Kind(models.TextChoices):
        TASK = "task"  # One standalone instruction.
        SESSION = "session"
        GROUP = "group"

    id = models.UUIDField(primary_key=True, default=new_id)
    workspace = models.ForeignKey(Workspace, models.CASCADE, db_index=False, related_name="+")
    bot = models.ForeignKey(Bot, models.SET_NULL, null=True, related_name="conversations")
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="conversations")
    participants = models.ManyToManyField(User, related_name="+")  # Besides `user`.
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.SESSION)
    source = models.CharField(max_length=20)
    title = models.CharField(max_length=200, blank=True)
    instructions = models.TextField(blank=True)  # Added to the system prompt.
    tainted = models.BooleanField(default=False)
    allowed_tools = models.JSONField(default=list)  # Approved for the rest of the conversation.
    # The model that its owner chose. Ignored while the bot's model is locked.
    provider_id = models.BigIntegerField(null=True)
    model = models.CharField(max_length=200, blank=True)
    summary = models.TextField(blank=True)  # Stands for the messages up to `summary_through`.
    summary_through = models.UUIDField(null=True)
    counted = models.JSONField(default=list)  # The provider's count of the last request's tokens.
    created_at = models.DateTimeField(default=timezone.now)
    last_active_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["last_active_at"],
                condition=Q(ended_at=None) & ~Q(kind="task"),
                name="open_conversations",
            ),
            *(
                models.Index(
                    fields=["workspace", *whose, "last_active_at", "id"],
                    condition=~Q(kind="task"),
                    name=name,
                )
                for name, whose in [
                    ("latest_conversations", []),
                    ("latest_of_a_user", ["user"]),
                    ("latest_of_a_user_with_a_bot", ["user", "bot"]),
                ]
            ),
        ]

    def __str__(self) -> str:
        return self.title


class Task(Leased):
    class Status(models.TextChoices):
        PENDING = "pending"
        RUNNING = "running"
        WAITING = "waiting"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Mode(models.TextChoices):
        AGENT = "agent"
        BARE = "bare"  # One model call, with no tools and only the conversation's instructions.
        TOOL = "tool"  # One tool call, through the Guardian, with no model.

    id = models.UUIDField(primary_key=True, default=new_id)
    workspace = models.ForeignKey(Workspace, models.CASCADE, db_index=False, related_name="+")
    bot = models.ForeignKey(Bot, models.SET_NULL, null=True, db_index=False, related_name="tasks")
    bot_name = models.CharField(max_length=100)
    bot_version = models.PositiveIntegerField(default=0)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="tasks")
    parent = models.ForeignKey("self", models.SET_NULL, null=True, related_name="children")
    user = models.ForeignKey(User, models.SET_NULL, null=True, db_index=False, related_name="+")
    requester = models.CharField(max_length=200)
    source = models.CharField(max_length=20)
    audience = models.CharField(max_length=10, default="members")
    origin = models.JSONField(default=dict)

    mode = models.CharField(max_length=10, choices=Mode, default=Mode.AGENT)
    internal = models.BooleanField(default=False)  # Housekeeping: lists show it only on request.

    instruction = models.TextField()
    attachments = models.JSONField(default=list)  # Moved into the transcript when the task starts.
    tainted = models.BooleanField(default=False)  # The instruction itself is outside text.
    superseded = models.BooleanField(default=False)  # Regenerated: no longer sent to the model.

    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    output = models.TextField(blank=True)
    error = models.TextField(blank=True)
    plan = models.JSONField(default=list)  # [{"text", "status"}], in planning and adaptive modes.
    tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)  # The part of `tokens` that models wrote.
    cost = models.BigIntegerField(default=0)  # Nanodollars, delegated work included.
    iterations = models.PositiveIntegerField(default=0)
    active_seconds = models.FloatField(default=0)  # The timeout's clock. It stops while waiting.
    recoveries = models.PositiveIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["workspace", "id"]),
            models.Index(fields=["bot", "id"]),
            models.Index(fields=["id"], condition=Q(finished_at=None), name="unfinished_tasks"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["conversation"], condition=Q(status="running"), name="one_run_at_a_time"
            )
        ]

    def __str__(self) -> str:
        return self.id.hex[-8:]

    @property
    def stopped_at_limit(self) -> bool:
        """It failed at a limit, and `output` says so and holds what it had found."""
        return self.status == self.Status.FAILED and self.output.startswith(self.error)

    @property
    def cost_usd(self) -> Decimal:
        return to_usd(self.cost)


class Message(models.Model):
    """One message of a transcript, which is in the order of ids.

    A tool call's result is stored with the call, before anything runs, holding the text that is
    true if nothing more happens. So a transcript is whole wherever its run was cut off.
    """

    class State(models.TextChoices):
        DONE = "done"
        DENIED = "denied"
        ASKING = "asking"  # For a person's approval.
        STARTED = "started"
        WAITING = "waiting"  # For a result that someone will deliver.

    id = models.UUIDField(primary_key=True, default=new_id)
    conversation = models.ForeignKey(
        Conversation, models.CASCADE, db_index=False, related_name="messages"
    )
    task = models.ForeignKey(Task, models.CASCADE, null=True, related_name="messages")
    role = models.CharField(max_length=10)
    parts = models.JSONField()
    state = models.CharField(max_length=10, choices=State, default=State.DONE)
    data = models.JSONField(default=dict)  # Shown to people, not to the model.

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(fields=["conversation", "id"])]

    @cached_property
    def neutral(self) -> Neutral:
        return msgspec.convert({"role": self.role, "parts": self.parts}, Neutral)

    def set_parts(self, parts: list[Part]) -> None:
        self.parts = msgspec.to_builtins(parts)
        self.neutral = Neutral(self.role, parts)  # type: ignore[arg-type]


class Approval(models.Model):
    """A request to run one call with exactly these arguments, once."""

    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        DENIED = "denied"
        EXPIRED = "expired"

    id = models.UUIDField(primary_key=True, default=new_id)
    workspace = models.ForeignKey(Workspace, models.CASCADE, db_index=False, related_name="+")
    task = models.ForeignKey(Task, models.CASCADE, related_name="approvals")
    message = models.OneToOneField(Message, models.CASCADE, related_name="approval")
    tool = models.CharField(max_length=200)
    resource = models.CharField(max_length=200)
    operation = models.CharField(max_length=200)
    arguments = models.JSONField()
    reason = models.TextField()
    forbid_self = models.BooleanField(default=False)
    waivable = models.BooleanField(default=False)  # May be allowed for the whole conversation.
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    decided_by = models.CharField(max_length=200, blank=True)
    note = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    decided_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["status", "workspace"])]

    def __str__(self) -> str:
        return self.tool


class DailyUsage(models.Model):
    """What one bot did in one workspace on one UTC day. Panels read this, not the log."""

    workspace_id = models.BigIntegerField()
    bot_id = models.BigIntegerField()
    day = models.DateField()
    cost = models.BigIntegerField(default=0)
    tokens = models.BigIntegerField(default=0)
    model_calls = models.BigIntegerField(default=0)
    tool_calls = models.BigIntegerField(default=0)  # Allowed by the Guardian.
    denials = models.BigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workspace_id", "bot_id", "day"], name="one_usage_a_day"
            )
        ]
