from django.apps import AppConfig


class RepositoriesConfig(AppConfig):
    name = "resources.repositories"

    def ready(self) -> None:
        from bots.chat.pieces import call_views
        from monstrum.core import work
        from monstrum.core.actor import permissions
        from resources.repositories import checkouts, display

        permissions.add(
            "repositories.push", "Push a conversation's changes as a new branch", order=25
        )
        work.daemons.add("checkouts", checkouts.clean_up_regularly)
        call_views.add("diff", display.call_view)
