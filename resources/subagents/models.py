from django.db import models

from bots.models import Bot
from monstrum.providers.models import Provider
from monstrum.workspaces.models import Workspace


class Subagent(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    name = models.CharField(max_length=60)
    description = models.CharField(max_length=500)
    prompt = models.TextField()
    provider = models.ForeignKey(Provider, models.SET_NULL, null=True, related_name="+")
    model = models.CharField(max_length=200, blank=True)  # Counts only with its provider.
    tools = models.JSONField(default=list)  # Operations' names, or "*" for all of the bot's.
    bots = models.ManyToManyField(Bot, related_name="subagents")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="subagent_name")]

    def __str__(self) -> str:
        return self.name
