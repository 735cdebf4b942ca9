"""One migrated database per test process, emptied before each test."""

import hashlib
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import django
import pytest
from django.conf import settings
from django.core.cache import cache
from django.core.management import call_command
from django.db import IntegrityError, OperationalError, connection, transaction
from filelock import FileLock

from monstrum.core import keys, loop
from tests.support.helpers import eventually

ROOT = Path(__file__).resolve().parents[2]
_KEPT = {"django_content_type", "auth_permission"}


def migrated_sqlite():
    """A migrated, empty database file, kept for as long as the migrations stay the same."""
    sources = sorted(
        path
        for app in settings.PROJECT_APPS
        for path in (ROOT / app.replace(".", "/")).glob("migrations/*.py")
    )
    state = b"".join(map(Path.read_bytes, [*sources, Path(__file__), ROOT / "uv.lock"]))
    state += repr([settings.INSTALLED_APPS, django.VERSION]).encode()
    path = (
        Path(tempfile.gettempdir()) / f"monstrum-{hashlib.sha256(state).hexdigest()[:16]}.sqlite3"
    )
    with FileLock(f"{path}.lock"):
        if not path.exists():
            call_command("migrate", verbosity=0, skip_checks=True)
            with closing(sqlite3.connect(f"{path}.new")) as copy:
                connection.connection.backup(copy)
                # Its log was signed with this process's key, which no other has.
                copy.executescript(
                    "DELETE FROM audit_entry; DELETE FROM audit_head;"
                    "DELETE FROM sqlite_sequence WHERE name = 'audit_entry'"
                )
            connection.close()
            Path(f"{path}.new").rename(path)
    return path


def on_postgres(statement):
    import psycopg

    with psycopg.connect(os.environ["TEST_DATABASE_URL"], autocommit=True) as admin:
        admin.execute(statement)


@pytest.fixture(scope="session")
def database(django_db_blocker):
    keys.load(settings.DATA_DIR)
    name = connection.settings_dict["NAME"]
    with django_db_blocker.unblock():
        if connection.vendor == "sqlite":
            shutil.copy(migrated_sqlite(), name)
            yield
        else:
            on_postgres(f"CREATE DATABASE {name}")
            call_command("migrate", verbosity=0, skip_checks=True)
            connection.cursor().execute("TRUNCATE audit_entry, audit_head RESTART IDENTITY")
            connection.close()
            connection.close_pool()
            on_postgres(f"CREATE DATABASE {name}_migrated TEMPLATE {name}")  # For `installation`.
            yield
            connection.close_pool()
            for each in (name, f"{name}_migrated"):
                on_postgres(f"DROP DATABASE {each} WITH (FORCE)")


@pytest.fixture(autouse=True)
def clean_slate(database, server):
    """Every test starts with nothing but the workspace `default`."""
    from monstrum.core.server import interrupt_work
    from monstrum.workspaces.models import Workspace

    eventually(_emptied)
    Workspace.objects.create(name="default")
    yield
    loop.call(interrupt_work())
    cache.clear()


def _emptied():
    """False if a last write of the test before, still on its thread, got in the way."""
    tables = set(connection.introspection.django_table_names(only_existing=True)) - _KEPT
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            for table in tables:
                cursor.execute(f'DELETE FROM "{table}"')
    except (IntegrityError, OperationalError):
        return False
    return True
