from django.apps import AppConfig


class HistoryConfig(AppConfig):
    name = "bots.history"

    def ready(self) -> None:
        from bots.access import visible_bots
        from bots.history import access
        from bots.history.views import approvals, dashboard
        from bots.registries import Tab, tabs
        from monstrum.audit.reading import subjects
        from monstrum.core.actor import permissions
        from monstrum.core.console import NavItem, Panel, navigation, panels

        permissions.add("history.view_all", "Read everyone's conversations and tasks", order=40)
        tabs.add("bot-history", Tab("Execution History"), order=40)
        link = NavItem("Approvals", "shield-check", badge=approvals.badge)
        navigation.add("approvals", link, order=6)
        subjects.add("task", access.visible_tasks)
        subjects.add("bot", visible_bots)
        navigation.add("dashboard", NavItem("Dashboard", "chart-column", "bots.view"), order=7)
        status = Panel("bot.overview", "history/_status.html", dashboard.status_panel)
        panels.add("bot-status", status, order=10)
