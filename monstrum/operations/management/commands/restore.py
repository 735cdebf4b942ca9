from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from monstrum.operations import archive


class Command(BaseCommand):
    help = (
        "Fill an empty data folder, and the empty database at DATABASE_URL if set, from a backup."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        try:
            archive.restore(file)
        except OSError as error:
            raise CommandError(f"Cannot use {error.filename}: {error.strerror}.") from None
        self.stdout.write(f"Restored into {settings.DATA_DIR}.")
