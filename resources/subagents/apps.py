from django.apps import AppConfig


class SubagentsConfig(AppConfig):
    name = "resources.subagents"

    def ready(self) -> None:
        from bots import registries
        from bots.chat.pieces import call_views
        from monstrum.core import console
        from monstrum.core.manifest import sections
        from resources import grants
        from resources.subagents import agent, manifest, panels

        grants.facts.add("has_subagents", agent.has_picked)
        grants.companions.add("subagents", agent.offers)
        registries.guards.add("subagent", agent.SubagentGuard())
        sections.add("subagents", manifest.section, order=37)
        registries.parts.add("subagents", manifest.part, order=32)
        call_views.add("subagent", panels.call_view)
        console.panels.add("subagents", panels.picker, order=20)
        link = console.NavItem("Subagents", "network", "bots.manage", "Connect")
        console.navigation.add("subagents", link, order=48)
