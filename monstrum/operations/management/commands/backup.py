from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from monstrum.operations import archive


class Command(BaseCommand):
    help = "Write one archive of the database, the keys and the files. The server can keep running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        try:
            rows = archive.backup(file)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from None
        self.stdout.write(
            f"Saved {rows:,} rows in {file}. It holds the keys: guard it as you do the secrets."
        )
