from django.db import models

from monstrum.core.secrets import SealedField, unseal
from monstrum.workspaces.models import Workspace


class Provider(models.Model):
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="providers")
    name = models.CharField(max_length=60)
    kind = models.CharField(max_length=40)
    base_url = models.CharField(max_length=500)
    api_key = SealedField(blank=True)
    default = models.BooleanField(default=False)
    # Whose published prices apply, when the address does not say: the vendor behind a gateway.
    price_list = models.CharField(max_length=40, blank=True, default="")
    # Entries of `schemas.CatalogEntry`. The first is the default model.
    catalog = models.JSONField(default=list)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["workspace", "name"], name="provider_name"),
            models.UniqueConstraint(
                fields=["workspace"], condition=models.Q(default=True), name="one_default_provider"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def owner(self) -> str:
        return f"provider:{self.workspace_id}"

    @property
    def model_names(self) -> list[str]:
        return [model["name"] for model in self.catalog]

    def reveal_key(self) -> str:
        return unseal(self.api_key, self.owner) if self.api_key else ""
