import hashlib

from django.db import models
from django.db.models import Q
from django.utils import timezone

from bots.models import Bot
from monstrum.core.leases import Leased
from monstrum.providers.models import Provider
from monstrum.workspaces.models import Workspace
from resources.models import Resource


def shelf_for(*parts: object) -> str:
    """A token that names who may read a row. No search term starts with an underscore."""
    return "_" + hashlib.sha256("\n".join(map(str, parts)).encode()).hexdigest()[:24]


class Searchable(models.Model):
    """A row that `memory.retrieval` can find.

    On SQLite, triggers keep its full-text index in step. A migration that rebuilds the table
    drops them, and must make them again as `0002_full_text` does.
    """

    workspace = models.ForeignKey(Workspace, models.CASCADE, db_index=False, related_name="+")
    shelf = models.CharField(max_length=25)
    terms = models.TextField()
    generation = models.BigIntegerField(default=0)  # Of the `Embedder` that made `vector`.
    embedded_at = models.DateTimeField(null=True)
    vector = models.BinaryField(default=bytes)

    class Meta:
        abstract = True
        indexes = [
            models.Index(fields=["shelf", "generation", "embedded_at"], name="%(class)s_shelf"),
            models.Index(fields=["workspace", "generation"], name="%(class)s_to_embed"),
        ]


class Memory(Searchable):
    class Category(models.TextChoices):
        PREFERENCE = "preference", "User Preferences"
        RULE = "rule", "Learned Rules"
        EVENT = "event", "Important Events"
        KNOWLEDGE = "knowledge", "Knowledge Base"

    class Source(models.TextChoices):
        USER = "user", "Manual"
        AUTO = "auto", "Automatic"

    class Scope(models.TextChoices):
        GLOBAL = "global"
        PERSON = "person"
        CHANNEL = "channel"
        TASK = "task"
        RESOURCE = "resource"
        SCHEDULE = "schedule"
        WORKFLOW = "workflow"

    class Audience(models.TextChoices):
        MEMBERS = "members", "Members of the workspace"
        EVERYONE = "everyone", "Everyone, strangers too"

    bot = models.ForeignKey(Bot, models.CASCADE, db_index=False, related_name="memories")
    content = models.TextField()
    category = models.CharField(max_length=10, choices=Category, default=Category.KNOWLEDGE)
    importance = models.PositiveSmallIntegerField(default=5)
    source = models.CharField(max_length=10, choices=Source, default=Source.USER)
    scope = models.CharField(max_length=10, choices=Scope, default=Scope.GLOBAL)
    key = models.CharField(max_length=600, blank=True)  # Which person, chat, ...: see `places`.
    audience = models.CharField(max_length=10, choices=Audience, default=Audience.MEMBERS)
    unverified = models.BooleanField(default=False)  # Learned where there was outside text.
    deleted = models.BooleanField(default=False)

    # Derived by `entries`.
    private = models.BooleanField(default=False)
    priority = models.PositiveSmallIntegerField(default=0)
    digest = models.CharField(max_length=32, db_index=True)

    version = models.PositiveIntegerField(default=0)
    conversation_id = models.UUIDField(null=True)  # Where it was first learned.
    task_id = models.UUIDField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta(Searchable.Meta):
        indexes = [
            *Searchable.Meta.indexes,
            models.Index(
                fields=["bot", "workspace", "-priority", "-id", "shelf"], name="memory_priority"
            ),
        ]
        constraints = [
            models.CheckConstraint(condition=Q(importance__range=(1, 10)), name="memory_importance")
        ]

    def __str__(self) -> str:
        return f"#{self.pk}"  # The audit log has readers who may not see the content.


class Revision(models.Model):
    """An entry as it was after one change."""

    memory = models.ForeignKey(Memory, models.CASCADE, db_index=False, related_name="revisions")
    version = models.PositiveIntegerField()
    action = models.CharField(max_length=10)
    state = models.JSONField()
    actor = models.CharField(max_length=200)
    conversation_id = models.UUIDField(null=True, db_index=True)
    task_id = models.UUIDField(null=True)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-version"]
        constraints = [models.UniqueConstraint(fields=["memory", "version"], name="one_revision")]


class Policy(models.Model):
    """A bot's memory settings in one workspace. Without a row, the defaults hold."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    bot = models.ForeignKey(Bot, models.CASCADE, db_index=False, related_name="+")
    allowance_tokens = models.PositiveIntegerField(default=2000)
    learn_from_strangers = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["bot", "workspace"], name="one_policy")]

    def __str__(self) -> str:
        return f"memory of {self.bot}"


class Clearing(models.Model):
    """Memory was cleared, so what was said before must not be learned afterwards."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    bot = models.ForeignKey(Bot, models.CASCADE, related_name="+")
    person = models.CharField(max_length=600, blank=True)  # A key of that scope; blank for all.
    through = models.UUIDField()  # Messages and tasks sort before or after it.


class Extraction(models.Model):
    """One reading of a conversation's new messages, done by a bare task."""

    task = models.OneToOneField("history.Task", models.CASCADE, primary_key=True, related_name="+")
    conversation = models.ForeignKey("history.Conversation", models.CASCADE, related_name="+")
    last_task_id = models.UUIDField()
    through = models.UUIDField()  # The last message that it reads.
    scope = models.CharField(max_length=10)
    key = models.CharField(max_length=600)
    audience = models.CharField(max_length=10)
    tainted = models.BooleanField()
    shown = models.JSONField()  # The version of each entry that the model may edit, by id.
    error = models.TextField(blank=True)


class Embedder(Leased):
    """A workspace's embedding model, and the work of applying it to every `Searchable`."""

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="+")
    provider = models.ForeignKey(Provider, models.SET_NULL, null=True, related_name="+")
    model = models.CharField(max_length=200, blank=True)
    generation = models.BigIntegerField(default=1)  # Rises when the model changes.
    error = models.TextField(blank=True)
    retry_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.model or "none"


class Site(Leased):
    """The state of a knowledge base's sync with its sitemap."""

    resource = models.OneToOneField(Resource, models.CASCADE, primary_key=True, related_name="+")
    sitemap = models.CharField(max_length=2000, blank=True)  # The one that was read last.
    synced_at = models.DateTimeField(null=True)
    requested = models.BooleanField(default=False)
    pages_done = models.PositiveIntegerField(default=0)
    pages_total = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)


class Document(Leased):
    class Status(models.TextChoices):
        PENDING = "pending"
        INDEXING = "indexing"
        READY = "ready"
        FAILED = "failed"

    resource = models.ForeignKey(Resource, models.CASCADE, db_index=False, related_name="documents")
    name = models.CharField(max_length=600)  # The file's name, or the page's address.
    synced = models.BooleanField(default=False)  # From the sitemap, not uploaded.
    title = models.CharField(max_length=300, blank=True)
    format = models.CharField(max_length=10)
    size = models.PositiveIntegerField(default=0)
    digest = models.CharField(max_length=64)
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING, db_index=True)
    note = models.TextField(blank=True)  # Why it failed, or what was left out.
    progress = models.PositiveSmallIntegerField(default=0)  # Percent.
    tries = models.PositiveSmallIntegerField(default=0)
    # Passages of this attempt are searched, so a new version replaces the old one all at once.
    edition = models.PositiveIntegerField(default=0)
    passage_count = models.PositiveIntegerField(default=0)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["resource", "name"], name="document_name")]

    def __str__(self) -> str:
        return self.title or self.name


class Original(models.Model):
    """A document's bytes. They are in the database so that any worker can read them."""

    document = models.OneToOneField(Document, models.CASCADE, primary_key=True, related_name="+")
    data = models.BinaryField()


class Passage(Searchable):
    document = models.ForeignKey(Document, models.CASCADE, related_name="passages")
    edition = models.PositiveIntegerField()
    position = models.PositiveIntegerField()
    page = models.PositiveIntegerField(null=True)
    heading = models.CharField(max_length=500, blank=True)
    anchor = models.CharField(max_length=200, blank=True)
    content = models.TextField()

    class Meta(Searchable.Meta):
        pass
