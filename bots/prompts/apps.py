from django.apps import AppConfig


class PromptsConfig(AppConfig):
    name = "bots.prompts"

    def ready(self) -> None:
        from bots import registries
        from bots.prompts import manifest, panels, skill_use
        from monstrum.core import console
        from monstrum.core.manifest import sections

        sections.add("prompts", manifest.templates_section, order=16)
        sections.add("skills", manifest.skills_section, order=17)
        registries.parts.add("prompts", manifest.templates_part, order=30)
        registries.parts.add("skills", manifest.skills_part, order=31)
        registries.prompt_sections.add("skills", skill_use.prompt_section, order=30)
        registries.tool_sources.add("skills", skill_use.offers, order=98)
        registries.tabs.add("bot-prompts", registries.Tab("Prompts", "bots.manage"), order=80)
        console.panels.add("skills", panels.selector)
        console.navigation.add(
            "skills", console.NavItem("Skills", "book-open", "bots.manage", "Connect"), order=48
        )
        link = console.NavItem("Prompt Templates", "file-text", "bots.manage", "Workspace")
        console.navigation.add("prompts", link, order=76)
