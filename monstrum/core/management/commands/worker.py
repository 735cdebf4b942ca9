from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from monstrum.core import server


class Command(BaseCommand):
    help = "Run background tasks, for the scaled deployment."
    requires_system_checks = []
    part: Callable[[], None] = staticmethod(server.run_worker)

    def handle(self, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise CommandError(
                "Separate processes need REDIS_URL. For one process, run `monstrum up`."
            )
        server.in_background(self.part)
        print("Running.", flush=True)
        server.wait_for_stop()
