from django.apps import AppConfig


class TicketsConfig(AppConfig):
    name = "resources.tickets"

    def ready(self) -> None:
        from monstrum.core.actor import permissions
        from monstrum.core.console import NavItem, navigation

        permissions.add("tickets.manage", "Read, answer and delete all tickets", order=26)
        navigation.add("tickets", NavItem("Tickets", "ticket", "tickets.manage"), order=35)
