from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from filelock import FileLock

from monstrum.operations import rotation


class Command(BaseCommand):
    help = "Encrypt every stored secret with a new key. The server can keep running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--retire", action="store_true", help="instead, forget the old keys that nothing uses"
        )

    def handle(self, *, retire: bool, **options: Any) -> None:
        with FileLock(settings.DATA_DIR / "keys.lock", mode=0o600):
            if retire:
                self.stdout.write(f"Old keys forgotten: {rotation.retire()}.")
            else:
                self.stdout.write(f"Secrets encrypted with the new key: {rotation.rotate()}.")
                self.stdout.write("To forget the old key, run `monstrum rotatekey --retire`.")
