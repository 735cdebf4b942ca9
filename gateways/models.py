import builtins
import secrets
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from bots.history.models import Conversation
from bots.models import Bot
from gateways.channels import Channel, channels
from gateways.missing import Missing
from monstrum.core.console import public_url
from monstrum.core.leases import Leased
from monstrum.core.secrets import SealedField, unseal
from monstrum.workspaces.models import User, Workspace


def new_key() -> str:
    return secrets.token_hex(16)


class Gateway(models.Model):
    """One bot's account on one platform."""

    class Senders(models.TextChoices):
        KNOWN = "known", "Known people"
        ANYONE = "anyone", "Anyone"

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    bot = models.ForeignKey(Bot, models.CASCADE, related_name="gateways")
    name = models.CharField(max_length=60)
    type = models.CharField(max_length=40)
    key = models.CharField(max_length=32, unique=True, default=new_key)  # In its webhook URL.
    enabled = models.BooleanField(default=True)
    resumed_at = models.DateTimeField(null=True)  # When it was last enabled again.
    senders = models.CharField(max_length=10, choices=Senders, default=Senders.KNOWN)
    match_email = models.BooleanField(default=False)
    config = models.JSONField(default=dict)
    secret = SealedField(blank=True)
    secret_names = models.JSONField(default=list)
    # The permissions of whoever set `secret` and `config`, which bound linked members. Empty: all.
    scopes = models.JSONField(default=list)

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["workspace", "bot", "name"], name="gateway_name")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> builtins.type[Channel]:
        return channels.get(self.type, Missing)

    @property
    def owner(self) -> str:
        return f"gateway:{self.key}"

    @property
    def webhook_url(self) -> str:
        return f"{public_url('home')}hooks/{self.key}"

    def open_secret(self) -> dict[str, Any]:
        return unseal(self.secret, self.owner) if self.secret else {}


class Connection(Leased):
    """Whoever holds this lease holds the gateway's connection to its platform."""

    class State(models.TextChoices):
        CONNECTING = "connecting"
        CONNECTED = "connected"
        RETRYING = "retrying"
        FAILED = "failed"  # Trying again would not help, so it waits for a person.

    gateway = models.OneToOneField(Gateway, models.CASCADE, related_name="connection")
    revision = models.PositiveIntegerField(default=0)  # Raised to make the holder start over.
    state = models.CharField(max_length=10, choices=State, default=State.CONNECTING)
    error = models.TextField(blank=True)
    session = models.JSONField(default=dict)  # What the next holder needs to resume.

    @property
    def is_held(self) -> bool:
        return bool(self.lease_until and self.lease_until > timezone.now())


class Chat(models.Model):
    """A group, channel or direct chat that the gateway knows."""

    gateway = models.ForeignKey(Gateway, models.CASCADE, db_index=False, related_name="chats")
    external_id = models.CharField(max_length=200)
    title = models.CharField(max_length=200, blank=True)
    person = models.CharField(max_length=200, blank=True)  # The other side of a direct chat.
    trusted = models.BooleanField(default=False)
    approvals = models.BooleanField(default=False)
    budget_warnings = models.BooleanField(default=False)

    class Meta:
        ordering = ["person", "title", "id"]
        constraints = [models.UniqueConstraint(fields=["gateway", "external_id"], name="one_chat")]

    def __str__(self) -> str:
        return self.title or self.external_id


class Sender(models.Model):
    """An account on the platform that has written to the bot."""

    class Status(models.TextChoices):
        UNKNOWN = "unknown"
        ALLOWED = "allowed"
        BLOCKED = "blocked"

    gateway = models.ForeignKey(Gateway, models.CASCADE, db_index=False, related_name="people")
    external_id = models.CharField(max_length=200)
    name = models.CharField(max_length=200, blank=True)
    status = models.CharField(max_length=10, choices=Status, default=Status.UNKNOWN)
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    by_email = models.BooleanField(default=False)  # How `user` was found.
    must_link = models.BooleanField(default=False)  # Their link was dropped: no chat is trusted.
    code = models.CharField(max_length=8, null=True, unique=True)  # noqa: DJ001
    code_expires_at = models.DateTimeField(null=True)
    code_is_public = models.BooleanField(default=False)  # A group saw it, so it links nobody.

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["gateway", "external_id"], name="one_sender")
        ]

    def __str__(self) -> str:
        return f"{self.name} ({self.external_id})" if self.name else self.external_id

    @property
    def pairing_code(self) -> str:
        """The code as people see it, or nothing once it has expired."""
        valid = self.code_expires_at and self.code_expires_at > timezone.now()
        return f"{self.code[:4]}-{self.code[4:]}" if valid and self.code else ""


class Thread(models.Model):
    """Which conversation a chat, thread or topic is in now.

    Strangers have one of their own: the members' holds what members' tools returned.
    """

    gateway = models.ForeignKey(Gateway, models.CASCADE, db_index=False, related_name="threads")
    line = models.CharField(max_length=410)
    strangers = models.BooleanField(default=False)
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, related_name="+")
    last_sender = models.CharField(max_length=200, blank=True)
    quoted_report = models.BigIntegerField(null=True)  # The last one that the conversation got.

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["gateway", "line", "strangers"], name="one_thread")
        ]


class Inbound(Leased):
    """The inbox. A row outlives its message's text, so that a redelivery is recognised."""

    class Status(models.TextChoices):
        PENDING = "pending"
        ACCEPTED = "accepted"
        IGNORED = "ignored"
        FAILED = "failed"

    gateway = models.ForeignKey(Gateway, models.CASCADE, db_index=False, related_name="inbox")
    key = models.CharField(max_length=410)
    line = models.CharField(max_length=410)  # Rows of one line are handled in order.
    sender = models.CharField(max_length=200)
    message = models.JSONField(default=dict)  # An `Incoming`, until it has been handled.
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    note = models.TextField(blank=True)
    task = models.UUIDField(null=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["gateway", "key"], name="one_inbound")]
        indexes = [
            models.Index(
                fields=["gateway", "line", "id"], condition=Q(status="pending"), name="inbox_lines"
            )
        ]


class Outbound(Leased):
    """The outbox, and the delivery log."""

    class Kind(models.TextChoices):
        REPLY = "reply"
        REPORT = "report"
        APPROVAL = "approval"
        NOTICE = "notice"

    class Status(models.TextChoices):
        PENDING = "pending"
        DELIVERED = "delivered"
        FAILED = "failed"

    gateway = models.ForeignKey(Gateway, models.CASCADE, db_index=False, related_name="outbox")
    key = models.CharField(max_length=450)
    kind = models.CharField(max_length=10, choices=Kind)
    line = models.CharField(max_length=200)  # The chat. Its rows are sent in order.
    thread = models.CharField(max_length=200, blank=True)
    reply_to = models.CharField(max_length=200, blank=True)
    text = models.TextField()  # Markdown.
    tainted = models.BooleanField(default=False)
    task = models.UUIDField(null=True)
    approval = models.UUIDField(null=True, db_index=True)
    buttons = models.JSONField(default=list)  # [label, command]

    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    nonce = models.CharField(max_length=32, default=new_key)  # For platforms that deduplicate.
    parts_sent = models.PositiveIntegerField(default=0)
    tries = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    queued_at = models.DateTimeField(default=timezone.now)
    next_try_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]
        constraints = [models.UniqueConstraint(fields=["key", "gateway"], name="one_outbound")]
        indexes = [
            models.Index(fields=["gateway", "id"]),
            models.Index(
                fields=["gateway", "line", "id"], condition=Q(status="pending"), name="outbox_lines"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"


class Posted(models.Model):
    """The platform's id of a part that was sent, by which replies to it are recognised."""

    outbound = models.ForeignKey(Outbound, models.CASCADE, related_name="posts")
    external_id = models.CharField(max_length=200, db_index=True)
