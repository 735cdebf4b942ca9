"""Makes the data folder and the database ready for use."""

from pathlib import Path

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from monstrum.core import keys


def create() -> None:
    folder = settings.DATA_DIR
    database = Path(connection.settings_dict["NAME"]) if connection.vendor == "sqlite" else None
    if database and database.exists() and database.stat().st_size:
        _require_keys(f"the database {database}")
    try:
        keys.load(folder)
        if database and not database.exists():
            database.touch(mode=0o600)  # SQLite gives its journal files the same mode.
    except OSError as error:
        raise CommandError(
            f"Cannot use the data folder {folder}: {error.strerror}. "
            "Set MONSTRUM_DATA_DIR to a folder that you can write to."
        ) from error


def prepare() -> None:
    """Create the folder and keys if they are missing, and apply pending migrations."""
    try:
        if connection.vendor != "sqlite" and connection.introspection.table_names():
            _require_keys("the database at DATABASE_URL")
        create()
        with FileLock(settings.DATA_DIR / "migrate.lock", mode=0o600):
            executor = MigrationExecutor(connection)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, skip_checks=True)
    except OperationalError as error:
        raise CommandError(f"Cannot open the database: {error}") from error


def _require_keys(database: str) -> None:
    """New keys beside old data would make every credential and audit entry unreadable."""
    path = settings.DATA_DIR / keys.FILE_NAME
    if not path.exists():
        raise CommandError(
            f"{path} is missing, but {database} already holds data that needs those keys. "
            "Restore the file, or point MONSTRUM_DATA_DIR at the folder that has it."
        )
