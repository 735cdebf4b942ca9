from django.apps import AppConfig


class ResourcesConfig(AppConfig):
    name = "resources"

    def ready(self) -> None:
        from bots import registries
        from monstrum.core import console, plugins, work
        from monstrum.core.actor import permissions
        from monstrum.core.manifest import sections
        from resources import checklist, grants, health, manifest, roles
        from resources.types import types

        for kind in plugins.discover(
            "resources.types", "TYPE", entry_point="monstrum.resource_types"
        ):
            types.add(kind.key, kind, order=kind.order)
            kind.ready()
        permissions.add("resources.view", "See resources and what bots are granted", order=20)
        permissions.add(
            "resources.manage", "Add, edit and delete resources and credentials", order=21
        )
        permissions.add("resources.bind", "Grant resources to bots", order=22)
        registries.tool_sources.add("bindings", grants.offers)
        registries.tabs.add(
            "bot-resources", registries.Tab("Resource Config", "resources.view"), order=20
        )
        registries.parts.add("bindings", manifest.bindings_part, order=10)
        sections.add("resources", manifest.section, order=30)
        registries.parts.add("roles", manifest.roles_part, order=9)
        registries.dependents.add("bindings", roles.dependents, order=20)
        sections.add("roles", manifest.roles_section, order=35)
        work.jobs.add("resource-check", health.job)
        console.panels.add(
            "narrowest", console.Panel("timeline.denial", "resources/aids/_offer.html")
        )
        link = console.NavItem("Bot roles", "shield", "resources.view", "Connect")
        console.navigation.add("bot-roles", link, order=42)
        link = console.NavItem("Resources", "server", "resources.view", "Connect")
        console.navigation.add("resources", link, order=41)
        console.checklist.add("resource", checklist.add_server, order=30)
        console.checklist.add("binding", checklist.bind_it, order=40)
