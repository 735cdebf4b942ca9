from django.db import models
from django.utils import timezone

from monstrum.workspaces.models import User, Workspace


class Notice(models.Model):
    """A message to one person, or to whoever holds a permission."""

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+")
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")
    permission = models.CharField(max_length=60, blank=True)
    kind = models.CharField(max_length=40)
    bot_id = models.BigIntegerField(null=True)
    title = models.CharField(max_length=300)
    text = models.TextField(blank=True)  # Markdown.
    url = models.CharField(max_length=500, blank=True)  # A path in the console.
    key = models.CharField(max_length=200, blank=True)
    read_by = models.ManyToManyField(User, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["workspace", "key"], condition=~models.Q(key=""), name="one_notice_a_key"
            )
        ]

    def __str__(self) -> str:
        return self.title
