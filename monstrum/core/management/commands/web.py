from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from monstrum.core import datadir, server
from monstrum.core.db import release
from monstrum.workspaces import setup


class Command(BaseCommand):
    help = "Serve the console and the API. Needs `monstrum worker` and `monstrum beat` beside it."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, host: str, port: int, **options: Any) -> None:
        listener = server.bind(host, port)
        datadir.prepare()
        name = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        settings.ALLOWED_HOSTS.append(name)
        settings.PUBLIC_URL = settings.PUBLIC_URL or f"http://{name}:{listener.getsockname()[1]}"
        lines = [
            f"Monstrum is ready at {settings.PUBLIC_URL}/",
            f"Data folder: {settings.DATA_DIR}",
        ]
        if link := setup.link():
            lines.append(f"Create the first account: {link}")
        release()

        def ready() -> None:
            self.started()
            print(*lines, sep="\n", flush=True)

        server.serve(listener, ready)
        print("Stopped.", flush=True)

    def started(self) -> None:
        pass
