from django.db import models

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

    version = models.PositiveIntegerField(default=1)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["workspace", "name"], name="bot_name"),
            models.UniqueConstraint(fields=["workspace", "slug"], name="bot_slug"),
        ]

    def __str__(self) -> str:
        return self.name
