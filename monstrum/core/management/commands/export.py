from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from monstrum.core import manifest
from monstrum.core.errors import Invalid, describe
from monstrum.workspaces import services as workspaces


class Command(BaseCommand):
    help = "Print a workspace as a manifest. Secrets appear as ${NAME} references."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--workspace", default="default")

    def handle(self, *, workspace: str, **options: Any) -> None:
        try:
            actor = workspaces.command_line_actor(workspace)
        except Invalid as error:
            raise CommandError(describe(error)) from None
        self.stdout.write(manifest.export(actor, workspace), ending="")
