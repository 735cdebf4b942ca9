from django.apps import AppConfig


class ChatConfig(AppConfig):
    name = "bots.chat"

    def ready(self) -> None:
        from bots import registries
        from bots.chat import checklist, listeners, pages, regular
        from bots.chat.embed import services as embeds
        from bots.runtime import caps, hooks
        from monstrum.core import console

        registries.tabs.add("bot", registries.Tab("Overview"), order=10)
        console.navigation.add(
            "chats", console.NavItem("Conversations", "messages-square", "bots.view"), order=11
        )
        console.panels.add("chat", console.Panel("sidebar", "chat/_sidebar.html", pages.sidebar))
        console.checklist.add("chat", checklist.step, order=50)
        registries.guards.add("regular-chat", regular.NoTools())
        hooks.approval_requested.add("chat", listeners.approval_changed)
        hooks.approval_closed.add("chat", listeners.approval_changed)
        hooks.conversation_ended.add("chat", listeners.conversation_ended)

        registries.tabs.add("bot-embed", registries.Tab("Embed", "bots.manage"), order=80)
        registries.parts.add("embed", embeds.part)
        registries.dependents.add("embed", embeds.dependents)
        caps.sources.add("embed", embeds.caps)
