from django.apps import AppConfig


class HistoryConfig(AppConfig):
    name = "bots.history"

    def ready(self) -> None:
        from bots.registries import Tab, tabs
        from monstrum.core.actor import permissions

        permissions.add("history.view_all", "Read everyone's conversations and tasks", order=40)
        tabs.add("bot-history", Tab("Execution History"), order=40)
