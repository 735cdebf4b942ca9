from django.db import models

from monstrum.core.ids import new_id
from monstrum.core.leases import Leased
from monstrum.workspaces.models import Workspace


class WorkspaceBudget(models.Model):
    workspace = models.OneToOneField(Workspace, models.CASCADE, related_name="budget")
    monthly_usd = models.DecimalField(max_digits=15, decimal_places=6, null=True, blank=True)

    def __str__(self) -> str:
        return str(self.workspace)


class Meter(models.Model):
    """One pot in one period, in nanodollars. A new month is a new key, so nothing is ever reset."""

    key = models.CharField(primary_key=True, max_length=100)
    spent = models.BigIntegerField(default=0)
    reserved = models.BigIntegerField(default=0)
    stopped_at = models.BigIntegerField(null=True)  # The limit that it was found to have used up.


class Reservation(Leased):
    """The worst case of one model call. If its lease runs out, it is charged in full."""

    id = models.UUIDField(primary_key=True, default=new_id)
    workspace_id = models.BigIntegerField()
    bot_id = models.BigIntegerField()
    task_id = models.UUIDField(null=True)
    amount = models.BigIntegerField()
    caps = models.JSONField()  # The `Cap`s that it counts against.
