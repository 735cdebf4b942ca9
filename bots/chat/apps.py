from django.apps import AppConfig


class ChatConfig(AppConfig):
    name = "bots.chat"

    def ready(self) -> None:
        from bots.chat import checklist
        from bots.registries import Tab, tabs
        from monstrum.core import console

        tabs.add("bot", Tab("Overview"), order=10)
        console.checklist.add("chat", checklist.step, order=50)
