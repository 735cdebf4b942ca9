from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "memory"

    def ready(self) -> None:
        from bots import registries
        from bots.runtime import hooks
        from memory import extraction, manifest, overview, selection, tools
        from memory.knowledge import indexing, sites
        from memory.knowledge.resource import Knowledge
        from memory.retrieval import embedding
        from monstrum.core import console, work
        from monstrum.core.manifest import sections
        from resources.types import platform, types

        registries.prompt_sections.add("memory", selection.prompt_section, order=90)
        registries.tool_sources.add("memory", tools.offers)
        for operation in tools.OPERATIONS:
            tool = platform.BuiltIn(operation, tools.execute, operation.name == "memory_remember")
            platform.built_in.add(operation.name, tool, order=60)
        registries.tabs.add("bot-memory", registries.Tab("Memory"), order=60)
        # Last, because an entry may name the bot's channels and schedules.
        registries.parts.add("memory_settings", manifest.policy, order=89)
        registries.parts.add("memories", manifest.memories, order=90)
        registries.dependents.add("memory", overview.dependents)
        hooks.task_finished.add("memory", extraction.task_finished)
        hooks.conversation_ended.add("memory", extraction.conversation_ended)
        types.add(Knowledge.key, Knowledge(), order=Knowledge.order)
        sections.add("embeddings", manifest.embeddings, order=15)
        work.jobs.add("documents", indexing.job)
        work.jobs.add("sites", sites.job)
        work.jobs.add("embeddings", embedding.job)
        link = console.NavItem("Embeddings", "scan-search", "providers.manage", "Connect")
        console.navigation.add("embeddings", link, order=49)
        panel = console.Panel("embed.exposure", "memory/_exposure.html", overview.exposure)
        console.panels.add("memory.exposure", panel)
