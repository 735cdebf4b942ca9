from typing import Any

from django.core.management import BaseCommand, CommandError

from monstrum.operations.doctor import CHECKS


class Command(BaseCommand):
    help = "Name what is misconfigured. It changes nothing, and exits 1 if it finds a problem."
    requires_system_checks = []

    def handle(self, **options: Any) -> None:
        count = 0
        for name, check in CHECKS.items():
            problems = list(check())
            count += len(problems)
            for line in problems or ["ok"]:
                self.stdout.write(f"{name}: {line}")
            if problems and name == "Database":
                break
        if count:
            raise CommandError(f"Problems found: {count}.")
