from typing import Any

from django.apps import AppConfig
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.signals import post_migrate


def fully_migrated() -> bool:
    """Whether every table is current, so that the real models can be used after `migrate`."""
    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def _install(**kwargs: Any) -> None:
    from monstrum.workspaces import roles
    from monstrum.workspaces.models import Workspace

    if fully_migrated():
        call_command("createcachetable", verbosity=0)
        Workspace.objects.get_or_create(name="default")
        for workspace in Workspace.objects.filter(user_roles=None):
            roles.add_defaults(workspace.pk)


class WorkspacesConfig(AppConfig):
    name = "monstrum.workspaces"

    def ready(self) -> None:
        from monstrum.core import console
        from monstrum.core.actor import permissions
        from monstrum.core.manifest import sections
        from monstrum.workspaces import access, accounts, manifest

        permissions.add(
            "members.manage", "Invite and remove people, and edit their roles", order=80
        )
        sections.add("identity_providers", manifest.providers_section, order=5)
        sections.add("user_roles", manifest.roles_section, order=6)
        link = console.NavItem("People", "users", "members.manage", "Workspace")
        console.navigation.add("people", link, order=70)
        switcher = console.Panel(
            "sidebar.top",
            "workspaces/_switcher.html",
            lambda request: {"workspaces": access.workspaces_of(request.user)},
        )
        console.panels.add("workspaces", switcher, order=5)
        console.panels.add("account", console.Panel("user-menu", "workspaces/_menu.html"), order=10)
        accounts.connect_signals()
        post_migrate.connect(_install, sender=self)
