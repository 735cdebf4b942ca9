from typing import Any

from django.conf import settings
from django.core.management import CommandError
from filelock import FileLock, Timeout

from monstrum.core import datadir, server
from monstrum.core.management.commands import web


class Command(web.Command):
    help = "Run everything in one process: the console, the API, the worker and beat."

    def handle(self, **options: Any) -> None:
        datadir.create()
        try:
            lock = FileLock(settings.DATA_DIR / "up.lock", mode=0o600).acquire(blocking=False)
        except Timeout:
            raise CommandError(
                f"The data folder {settings.DATA_DIR} is in use by another `monstrum up`. "
                "Stop that one, or set MONSTRUM_DATA_DIR to another folder."
            ) from None
        with lock:
            super().handle(**options)

    def started(self) -> None:
        server.in_background(server.run_worker)
        server.in_background(server.run_beat)
