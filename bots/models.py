from django.db import models
from guardian.models import GroupObjectPermissionBase

from bots.looks import COLORS
from monstrum.providers.models import Provider
from monstrum.workspaces.models import Workspace


class Bot(models.Model):
    class Status(models.TextChoices):
        RUNNING = "running"
        PAUSED = "paused"
        DISABLED = "disabled"

    class Mode(models.TextChoices):
        REACTIVE = "reactive"
        PLANNING = "planning"
        ADAPTIVE = "adaptive"

    # None makes the bot global. What it touches still belongs to the workspace of each run.
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, related_name="bots")
    name = models.CharField(max_length=100)
    slug = models.SlugField(max_length=100, allow_unicode=True)
    description = models.TextField(blank=True)
    system_prompt = models.TextField(blank=True)
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING)

    provider = models.ForeignKey(
        Provider, models.PROTECT, null=True, blank=True, related_name="bots"
    )
    model = models.CharField(max_length=200, blank=True)
    temperature = models.FloatField(null=True, blank=True)

    fallback_provider = models.ForeignKey(
        Provider, models.PROTECT, null=True, blank=True, related_name="+"
    )
    fallback_model = models.CharField(max_length=200, blank=True)
    lock_model = models.BooleanField(default=False)

    max_iterations = models.PositiveIntegerField(default=25)
    max_output_tokens = models.PositiveIntegerField(default=8192)
    timeout_seconds = models.PositiveIntegerField(default=300)
    monthly_budget_usd = models.DecimalField(max_digits=15, decimal_places=6, null=True, blank=True)
    task_budget_usd = models.DecimalField(max_digits=15, decimal_places=6, null=True, blank=True)

    reasoning_mode = models.CharField(max_length=10, choices=Mode, default=Mode.REACTIVE)
    auto_memory = models.BooleanField(default=False)
    self_scheduling = models.BooleanField(default=False)
    read_only = models.BooleanField(default=False)
    greeting = models.TextField(blank=True)
    icon = models.CharField(max_length=40, default="bot")  # A Lucide name.
    color = models.CharField(max_length=20, default="indigo")

    # When set, only managers and whoever passes one of its `gates` can see and use it.
    restricted = models.BooleanField(default=False)
    system_key = models.CharField(max_length=40, blank=True)  # Set on the built-in bots.

    version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["workspace", "name"], name="bot_name"),
            models.UniqueConstraint(fields=["workspace", "slug"], name="bot_slug"),
            models.UniqueConstraint(
                fields=["slug"], condition=models.Q(workspace=None), name="global_bot_slug"
            ),
        ]
        permissions = [("use_bot", "Can see and use the bot")]

    def __str__(self) -> str:
        return self.name

    @property
    def scope(self) -> str:
        return "workspace" if self.workspace_id else "global"

    @property
    def fill(self) -> str:
        return COLORS.get(self.color, COLORS["indigo"])


class Gate(GroupObjectPermissionBase):
    """django-guardian's row that opens a bot to a group: see `workspaces.gates`."""

    content_object = models.ForeignKey(Bot, models.CASCADE, related_name="gates")


class BotGroup(models.Model):
    """A section of the bot list. It affects neither permissions nor behaviour."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="bot_groups")
    name = models.CharField(max_length=60)
    position = models.PositiveIntegerField(default=0)

    class Meta:
        ordering = ["position", "id"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="bot_group_name")]

    def __str__(self) -> str:
        return self.name


class Placement(models.Model):
    """Where a bot stands in one workspace's list. A global bot has one in each."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    bot = models.ForeignKey(Bot, models.CASCADE, related_name="placements")
    group = models.ForeignKey(BotGroup, models.RESTRICT, null=True, related_name="placements")
    position = models.PositiveIntegerField(null=True)  # None: after the others, by name.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "bot"], name="one_placement")]

    def __str__(self) -> str:
        return str(self.bot)


class BotVersion(models.Model):
    """A bot as one workspace saw it after a change."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    bot = models.ForeignKey(Bot, models.CASCADE, related_name="versions")
    number = models.PositiveIntegerField()
    author = models.CharField(max_length=200)
    note = models.CharField(max_length=200, blank=True)
    state = models.JSONField()  # Its manifest entry: settings and cloned parts.
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-number"]
        constraints = [
            models.UniqueConstraint(fields=["bot", "workspace", "number"], name="bot_version")
        ]

    def __str__(self) -> str:
        return f"{self.bot} version {self.number}"
