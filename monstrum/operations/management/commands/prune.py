from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from monstrum.operations import retention


class Command(BaseCommand):
    help = "Delete old conversations, and erase the payloads of old audit entries."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--days", type=int, required=True, help="how much to keep")

    def handle(self, *, days: int, **options: Any) -> None:
        if not 1 <= days <= 36_500:
            raise CommandError("--days must be between 1 and 36500.")
        deleted, erased = retention.prune(days)
        self.stdout.write(f"Conversations deleted: {deleted:,}. Payloads erased: {erased:,}.")
