from django.apps import AppConfig
from django.urls import reverse


class BotsConfig(AppConfig):
    name = "bots"

    def ready(self) -> None:
        from bots import access, manifest, registries
        from monstrum.core import console
        from monstrum.core.actor import permissions
        from monstrum.core.manifest import sections

        permissions.add("bots.view", "See and use the bots that are open to them", order=10)
        permissions.add(
            "bots.manage", "See every bot; create, edit, clone and delete bots", order=11
        )
        sections.add("bots", manifest.section, order=20)
        registries.tabs.add("bot-settings", registries.Tab("Settings", "bots.manage"), order=90)
        console.navigation.add("bots", console.NavItem("Bots", "bot", "bots.view"), order=10)
        step = console.Step(
            "Create a bot",
            "A name is enough. It starts with no tools at all.",
            done=lambda actor: access.visible_bots(actor).exclude(workspace=None).exists(),
            url=lambda actor: reverse("bot-new"),
        )
        console.checklist.add("bot", step, order=20)
        recent = console.Panel(
            "home",
            "bots/_home.html",
            lambda request: {"bots": access.visible_bots(request.actor)[:6]},
        )
        console.panels.add("bots", recent, order=80)
