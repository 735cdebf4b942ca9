from django.apps import AppConfig


class AgentsConfig(AppConfig):
    name = "resources.agents"

    def ready(self) -> None:
        from monstrum.core import console
        from monstrum.core.manifest import sections
        from resources.agents import manifest

        sections.add("agents", manifest.section, order=25)
        link = console.NavItem("Agents", "cable", "resources.view", "Connect")
        console.navigation.add("agents", link, order=43)
