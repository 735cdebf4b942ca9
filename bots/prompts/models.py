from django.db import models

from bots.models import Bot
from monstrum.workspaces.models import Workspace


class Template(models.Model):
    """A template's text for one bot, or with no bot, for the whole workspace."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    bot = models.ForeignKey(Bot, models.CASCADE, null=True, related_name="templates")
    key = models.CharField(max_length=30)
    text = models.TextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "bot", "key"], name="one_bot_template"),
            models.UniqueConstraint(
                fields=["workspace", "key"],
                condition=models.Q(bot=None),
                name="one_workspace_template",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.key} of {self.bot or 'the workspace'}"


class Skill(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="skills")
    name = models.CharField(max_length=64)
    description = models.TextField()
    instructions = models.TextField(blank=True)
    metadata = models.JSONField(default=dict)  # The rest of the front matter. It grants nothing.
    paths = models.JSONField(default=dict)  # Each file's path and digest.
    bots = models.ManyToManyField(Bot, related_name="skills")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["workspace", "name"], name="skill_name")]

    def __str__(self) -> str:
        return self.name


class SkillFile(models.Model):
    skill = models.ForeignKey(Skill, models.CASCADE, related_name="files")
    path = models.CharField(max_length=300)
    content = models.BinaryField()

    class Meta:
        ordering = ["path"]
        constraints = [models.UniqueConstraint(fields=["skill", "path"], name="skill_file_path")]
