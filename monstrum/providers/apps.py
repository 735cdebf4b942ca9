from django.apps import AppConfig
from django.urls import reverse


class ProvidersConfig(AppConfig):
    name = "monstrum.providers"

    def ready(self) -> None:
        from monstrum.core import console
        from monstrum.core.actor import permissions
        from monstrum.core.manifest import sections
        from monstrum.providers import manifest, services

        permissions.add("providers.manage", "Add, edit and delete model providers", order=30)
        sections.add("providers", manifest.section, order=10)
        link = console.NavItem("LLM Providers", "cpu", "providers.manage", "Connect")
        console.navigation.add("providers", link, order=40)
        step = console.Step(
            "Add a model provider",
            "A model on your own machine, or a hosted one.",
            done=lambda actor: services.in_workspace(actor).exists(),
            url=lambda actor: reverse("provider-new"),
        )
        console.checklist.add("provider", step, order=10)
