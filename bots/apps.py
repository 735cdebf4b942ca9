from django.apps import AppConfig
from django.db.models.signals import post_migrate, post_save
from django.urls import reverse


class BotsConfig(AppConfig):
    name = "bots"

    def ready(self) -> None:
        from bots import access, manifest, registries, system
        from monstrum.core import console
        from monstrum.core.actor import permissions
        from monstrum.core.manifest import sections

        permissions.add("bots.view", "See and use the bots that are open to them", order=10)
        permissions.add(
            "bots.manage", "See every bot; create, edit, clone and delete bots", order=11
        )
        sections.add("groups", manifest.groups_section, order=15)
        sections.add("bots", manifest.section, order=20)
        registries.tabs.add("bot-settings", registries.Tab("Settings", "bots.manage"), order=90)
        console.navigation.add("bots", console.NavItem("Bots", "bot", "bots.view"), order=10)
        step = console.Step(
            "Create a bot",
            "A name is enough. It starts with no tools at all.",
            done=lambda actor: access.newest_bot(actor) is not None,
            url=lambda actor: reverse("bot-new"),
        )
        console.checklist.add("bot", step, order=20)
        recent = console.Panel(
            "home",
            "bots/_home.html",
            lambda request: {
                "bots": access.listed_bots(request.actor).order_by("system_key", "name")[:6]
            },
        )
        console.panels.add("bots", recent, order=80)
        post_migrate.connect(system.after_migrating, sender=self)
        post_save.connect(system.after_saving_workspace, sender="workspaces.Workspace")
