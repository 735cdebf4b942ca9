from django.apps import AppConfig


class GatewaysConfig(AppConfig):
    name = "gateways"

    def ready(self) -> None:
        from bots import registries
        from bots.runtime import hooks
        from gateways import (
            connections,
            destination,
            handling,
            inbox,
            lines,
            listeners,
            manifest,
            outbox,
            services,
        )
        from gateways.channels import channels
        from monstrum.core import console, plugins, work
        from monstrum.inbox.services import listeners as notices

        for kind in plugins.discover(
            "gateways.channels", "CHANNEL", entry_point="monstrum.channels"
        ):
            channels.add(kind.key, kind, order=kind.order)
        work.jobs.add(inbox.JOB, work.Job(handling.run, handling.due))
        work.jobs.add(outbox.JOB, work.Job(outbox.run, outbox.due))
        work.chores.add("gateways", lines.prune)
        work.daemons.add("gateways", connections.supervise)
        hooks.task_finished.add("gateways", listeners.task_finished)
        hooks.approval_requested.add("gateways", listeners.approval_requested)
        hooks.approval_closed.add("gateways", listeners.approval_closed)
        notices.add("gateways", listeners.notice_added)
        registries.destinations.add(destination.KEY, destination.Chats())
        registries.parts.add("gateways", manifest.part, order=30)
        registries.dependents.add("gateways", services.dependents)
        registries.tabs.add("bot-channels", registries.Tab("Channels", "bots.manage"), order=30)
        console.panels.add("link", console.Panel("user-menu", "gateways/_menu.html"))
