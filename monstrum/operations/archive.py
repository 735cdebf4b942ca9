"""Backups: one zip of the keys, the files and every table, in a form that both databases read.

An archive names the migrations that its rows fit. Restoring migrates to exactly those, loads the
rows, and then migrates on, so an archive opens in every later release.
"""

import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from monstrum.core import datadir, keys

FORMAT = 1
INDEX = "backup.json"
FILES = "files"  # The part of the data folder that is kept. The rest is caches and locks.
_BATCH = 1000


class _Index(msgspec.Struct):
    format: int
    migrations: list[tuple[str, str]]
    columns: dict[str, list[str]]  # By table.
    sequences: dict[str, int]  # The last id given out, so that a deleted row's is never reused.


def backup(target: Path) -> int:
    """Write the archive, and return the number of rows. Safe while the server runs."""
    executor = MigrationExecutor(connection)
    leaves = executor.loader.graph.leaf_nodes()
    index, count = _Index(FORMAT, leaves, {}, {}), 0
    with tempfile.NamedTemporaryFile(dir=target.parent, delete=False) as draft:  # Mode 0600.
        try:
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                with _snapshot():
                    for model, fields in _tables(executor, leaves):
                        table = model._meta.db_table
                        index.columns[table] = [field.attname for field in fields]
                        rows = model._base_manager.order_by("pk").values_list(*index.columns[table])
                        with archive.open(f"tables/{table}.jsonl", "w", force_zip64=True) as sink:
                            for row in rows.iterator(_BATCH):
                                sink.write(msgspec.json.encode(row, enc_hook=str) + b"\n")
                                count += 1
                        if model._meta.auto_field:
                            index.sequences[table] = _last_id(model)
                # After the rows, so that a rotation meanwhile cannot leave them without their key.
                archive.write(settings.DATA_DIR / keys.FILE_NAME, keys.FILE_NAME)
                for path in (settings.DATA_DIR / FILES).rglob("*"):
                    if path.is_file() and not path.is_symlink():
                        archive.write(path, path.relative_to(settings.DATA_DIR))
                archive.writestr(INDEX, msgspec.json.encode(index))
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, target)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    return count


def restore(source: Path) -> None:
    folder = settings.DATA_DIR
    if folder.exists() and any(folder.iterdir()):
        raise CommandError(f"{folder} is not empty. Set MONSTRUM_DATA_DIR to a new folder.")
    if connection.vendor != "sqlite" and connection.introspection.table_names():
        raise CommandError("The database at DATABASE_URL is not empty. Restore into a new one.")
    try:
        with zipfile.ZipFile(source) as archive:
            index = msgspec.json.decode(archive.read(INDEX), type=_Index)
            if damaged := archive.testzip():
                raise CommandError(f"The archive is damaged at {damaged}.")
            _fill(archive, index)
    except (zipfile.BadZipFile, KeyError, msgspec.DecodeError) as error:
        raise CommandError(f"{source} is not a whole Monstrum backup ({error}).") from None


def _fill(archive: zipfile.ZipFile, index: _Index) -> None:
    folder = settings.DATA_DIR
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        (folder / keys.FILE_NAME).touch(0o600)
        kept = [name for name in archive.namelist() if name.startswith(f"{FILES}/")]
        archive.extractall(folder, [keys.FILE_NAME, *kept])
        datadir.create()
        executor = MigrationExecutor(connection)
        if (
            index.format != FORMAT
            or not set(index.migrations) <= executor.loader.graph.nodes.keys()
        ):
            raise CommandError("The archive is from a newer release. Upgrade Monstrum first.")
        executor.migrate(index.migrations)
        with transaction.atomic(), connection.cursor() as cursor:
            tables = list(_tables(executor, index.migrations))
            for model, _ in tables:  # Migrations may have put rows there.
                cursor.execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")
            for model, _ in tables:
                _load(cursor, archive, index, model)
        call_command("migrate", verbosity=0, skip_checks=True)
    except BaseException as error:
        connection.close()
        for path in folder.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if isinstance(error, DatabaseError):
            raise CommandError(f"The rows could not be loaded: {error}") from None
        raise


def _load(cursor: Any, archive: zipfile.ZipFile, index: _Index, model: Any) -> None:
    table, quote = model._meta.db_table, connection.ops.quote_name
    fields = [model._meta.get_field(name) for name in index.columns[table]]
    columns = ", ".join(quote(field.column) for field in fields)
    sql = f"INSERT INTO {quote(table)} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"

    def values(line: bytes) -> list[Any]:
        pairs = zip(fields, msgspec.json.decode(line), strict=True)
        return [f.get_db_prep_save(v if v is None else f.to_python(v), cursor.db) for f, v in pairs]

    with archive.open(f"tables/{table}.jsonl") as lines:
        while batch := [values(line) for line in islice(lines, _BATCH)]:
            cursor.executemany(sql, batch)
    if last := index.sequences.get(table):
        if connection.vendor == "sqlite":
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, last])
        else:
            column = model._meta.pk.column
            cursor.execute(
                "SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [table, column, last]
            )


def _tables(executor: MigrationExecutor, leaves: Any) -> Iterator[tuple[Any, list[Any]]]:
    for model in executor.loader.project_state(leaves).apps.get_models(include_auto_created=True):
        if model._meta.managed and not model._meta.proxy:
            yield (
                model,
                [field for field in model._meta.local_concrete_fields if not field.generated],
            )


def _last_id(model: Any) -> int:
    table = model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT max(seq) FROM sqlite_sequence WHERE name = %s", [table])
        else:
            sql = "SELECT pg_sequence_last_value(pg_get_serial_sequence(%s, %s))"
            cursor.execute(sql, [table, model._meta.pk.column])
        return cursor.fetchone()[0] or 0


@contextmanager
def _snapshot() -> Iterator[None]:
    """One view of all tables that holds up no writer."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("BEGIN DEFERRED")  # `atomic` would take the write lock.
            try:
                yield
            finally:
                cursor.execute("ROLLBACK")
        else:
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
