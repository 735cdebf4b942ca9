from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate


def _ensure_default(apps: Any = None, **kwargs: Any) -> None:
    if apps and "workspaces" in apps.app_configs:
        apps.get_model("workspaces", "Workspace").objects.get_or_create(name="default")


class WorkspacesConfig(AppConfig):
    name = "monstrum.workspaces"

    def ready(self) -> None:
        from monstrum.core.actor import permissions

        permissions.add(
            "members.manage", "Invite and remove people, and edit their roles", order=80
        )
        post_migrate.connect(_ensure_default, sender=self)
