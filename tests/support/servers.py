"""Monstrum itself: in this process on the tests' database, or as the real command."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvloop
from django.conf import settings
from django.db import connection

from monstrum.core import keys, loop, outbound, yamlfile
from monstrum.core import server as core_server
from tests.support.cast import PASSWORD
from tests.support.database import migrated_sqlite, on_postgres
from tests.support.helpers import eventually, free_port


@contextmanager
def uvloop_policy():
    """Daphne makes its loop on import. As in production it is uvloop's; Playwright's must not be."""
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    yield
    asyncio.set_event_loop_policy(None)


@pytest.fixture(scope="session")
def server(database):
    """The URL of daphne, running in a thread. Its loop is the process's loop."""
    with uvloop_policy():
        import daphne.server  # noqa: F401

    listener, ready = core_server.bind("127.0.0.1", 0), threading.Event()
    settings.PUBLIC_URL = f"http://127.0.0.1:{listener.getsockname()[1]}"
    threading.Thread(
        target=core_server.serve, args=(listener, ready.set), kwargs={"signals": False}, daemon=True
    ).start()
    assert ready.wait(60)
    yield settings.PUBLIC_URL
    loop.call(outbound.close())


class Installation:
    """A data folder and a database of its own, used only through the `monstrum` command."""

    def __init__(self, folder):
        self.folder, self.port, self.processes = folder, free_port(), []
        self.data = folder / "data"
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "monstrum.settings",
            "DJANGO_SUPERUSER_PASSWORD": PASSWORD,
            "MONSTRUM_DATA_DIR": str(self.data),
            "MONSTRUM_LEASE_SECONDS": "3",
            "MONSTRUM_SWEEP_SECONDS": "1",
            "DATABASE_URL": "",
            "REDIS_URL": "",
            "DJANGO_ALLOW_ASYNC_UNSAFE": "",
        }
        self.database = None

    def migrated(self):
        """Skip the first start's migrations, and use the kind of database that the tests run on."""
        keys.load(self.data)
        if connection.vendor == "sqlite":
            shutil.copy(migrated_sqlite(), self.data / "monstrum.sqlite3")
            (self.data / "monstrum.sqlite3").chmod(0o600)
        return self.on_test_database(f"{connection.settings_dict['NAME']}_migrated")

    def on_test_database(self, template="template1"):
        if connection.vendor != "sqlite":
            self.database = f"monstrum_test_{uuid.uuid4().hex}"
            on_postgres(f"CREATE DATABASE {self.database} TEMPLATE {template}")
            self.env["DATABASE_URL"] = (
                f"{os.environ['TEST_DATABASE_URL'].rpartition('/')[0]}/{self.database}"
            )
        return self

    def run(self, *arguments, check=True, **env):
        done = subprocess.run(
            self._command(arguments),
            env={**self.env, **env},
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def spawn(self, *arguments, until):
        """Start a long-lived command. `process.output()` is what it has printed."""
        log = self.folder / f"{len(self.processes)}.log"
        with log.open("w") as sink:
            process = subprocess.Popen(
                self._command(arguments), env=self.env, stdout=sink, stderr=sink
            )
        process.output = log.read_text
        self.processes.append(process)
        eventually(lambda: re.search(until, process.output()) or process.poll() is not None, 120)
        assert process.poll() is None, process.output()
        return process

    def up(self):
        return self.spawn("up", "--port", str(self.port), until="is ready")

    def sign_up(self):
        self.run(
            "createsuperuser", "--noinput", "--username", "admin", "--email", "admin@example.org"
        )
        self.token = self.run("token", "admin").stdout.strip()

    def apply(self, document, **env):
        (path := self.folder / "manifest.yaml").write_text(yamlfile.dump(document))
        return self.run("apply", str(path), **env)

    def api(self, path, body=None):
        """GET, or POST when there is a body."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with urllib.request.urlopen(
            urllib.request.Request(self.url + path, data, headers)
        ) as reply:
            return json.load(reply)

    def close(self):
        for process in self.processes:
            process.send_signal(signal.SIGKILL)
            process.wait()
        if self.database:
            on_postgres(f"DROP DATABASE {self.database} WITH (FORCE)")

    def _command(self, arguments):
        return [str(Path(sys.executable).with_name("monstrum")), *arguments]


@pytest.fixture
def fresh_installation(tmp_path):
    """Nothing exists yet, as after a clone."""
    made = Installation(tmp_path)
    yield made
    made.close()


@pytest.fixture
def installation(fresh_installation):
    return fresh_installation.migrated()
