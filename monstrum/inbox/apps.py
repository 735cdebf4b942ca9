from django.apps import AppConfig


class InboxConfig(AppConfig):
    name = "monstrum.inbox"

    def ready(self) -> None:
        from monstrum.core.console import NavItem, navigation
        from monstrum.inbox.services import unread_count

        navigation.add("inbox", NavItem("Inbox", "inbox", badge=unread_count), order=5)
