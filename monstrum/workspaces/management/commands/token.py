from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from monstrum.core.errors import Invalid, describe
from monstrum.workspaces import services
from monstrum.workspaces.models import User


class Command(BaseCommand):
    help = "Print a new API token. With no scope it has the user's rights."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--workspace", default="default")
        parser.add_argument("--scope", nargs="+", action="extend", default=[], metavar="PERMISSION")

    def handle(self, *, username: str, workspace: str, scope: list[str], **options: Any) -> None:
        if not (user := User.objects.filter(username=username).first()):
            raise CommandError(
                f"There is no user named {username}. `monstrum createsuperuser` makes one."
            )
        try:
            actor = services.command_line_actor(workspace)
            data = {"name": "Command line", "scopes": scope}
            self.stdout.write(services.create_token(actor=actor, user=user, data=data))
        except Invalid as error:
            raise CommandError(describe(error)) from None
