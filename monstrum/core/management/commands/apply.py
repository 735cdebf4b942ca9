import os
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from monstrum.core import manifest, yamlfile
from monstrum.core.errors import Invalid, describe
from monstrum.workspaces import services as workspaces


class Command(BaseCommand):
    help = "Create or update what a manifest names, all or nothing."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file")
        parser.add_argument("--dry-run", action="store_true", help="show the changes, make none")

    def handle(self, *, file: str, dry_run: bool, **options: Any) -> None:
        try:
            with open(file, "rb") as stream:
                document = manifest.parse(stream.read(yamlfile.MAX_BYTES + 1))
            name = str(document.get("workspace", "default"))
            outcome = manifest.apply(
                lambda: workspaces.command_line_actor(name, create=True),
                document,
                workspace_id=workspaces.find_id(name),
                environment=os.environ,
                dry_run=dry_run,
            )
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from None
        except Invalid as error:
            raise CommandError(
                f"{file} was not applied, and nothing changed.\n{describe(error)}"
            ) from None
        for warning in outcome.warnings:
            self.stderr.write(f"Warning: {warning}")
        self.stdout.write("\n".join(outcome.changes) or "No changes.")
        if dry_run:
            self.stdout.write("Dry run: nothing was saved.")
