"""Numbers committed entries and chains them, in batches, so that writers share no row.

The sealer only ever appends to a head that it signed. It repairs nothing: whatever was done to an
entry before or after it was sealed stays for `verify` to find.
"""

import hmac
import logging
from typing import Any

import msgspec
from django.conf import settings
from django.db import connection, transaction
from django.db.models import Max, QuerySet

from monstrum.audit.models import Entry, Head
from monstrum.core import keys
from monstrum.core.db import db

BATCH = 1000
SIGNED = ("at", "workspace_id", "actor", "user_id", "via", "action", "target", "bot_id", "task_id")

logger = logging.getLogger(__name__)
_complained_of = ""


class Signer:
    """Everything that the audit key signs. The key lives in the data folder, not the database."""

    def __init__(self) -> None:
        self._key = keys.load(settings.DATA_DIR).audit

    def entry(self, row: Any) -> str:
        """Covers the payload's digest instead of the payload, so that a payload can be erased."""
        return self._sign(*(getattr(row, name) for name in SIGNED), row.digest)

    def link(self, previous: str, seq: int, entry_id: int, mac: str) -> str:
        return self._sign("link", previous, seq, entry_id, mac)

    def erasure(self, mac: str) -> str:
        return self._sign("erasure", mac)

    def head(self, head: Head) -> str:
        return self._sign("head", head.seq, head.link, head.ids_follow)

    def _sign(self, *fields: Any) -> str:
        return hmac.digest(self._key, msgspec.json.encode(fields), "sha256").hex()


def sealed() -> QuerySet[Entry]:
    return Entry.objects.filter(seq__isnull=False)


def unsealed() -> QuerySet[Entry]:
    return Entry.objects.filter(seq=None)


def last_seq() -> int:
    return sealed().aggregate(last=Max("seq"))["last"] or 0


def head() -> Head | None:
    return Head.objects.filter(pk=1).first()


@transaction.atomic
def seal_batch() -> int:
    """Seal the oldest unsealed entries, and return how many. The head's lock admits one sealer."""
    signer = Signer()
    if not (end := Head.objects.select_for_update().filter(pk=1).first() or _start(signer)):
        return 0
    if end.mac != signer.head(end) or last_seq() > end.seq:
        _complain(end)
        return 0
    changes = []
    for entry_id, mac in unsealed().values_list("id", "mac")[:BATCH]:
        end.seq += 1
        end.link = signer.link(end.link, end.seq, entry_id, mac)
        changes.append((end.seq, end.link, entry_id))
    if changes:
        set_columns(("seq", "link"), changes)
        end.mac = signer.head(end)
        end.save()
    return len(changes)


def seal() -> None:
    while seal_batch() == BATCH:
        pass


def seal_on_commit() -> None:
    if not any(seal in waiting for waiting in connection.run_on_commit):
        transaction.on_commit(seal, robust=True)


def due() -> list[str]:
    return ["log"] if unsealed().exists() else []


async def run(key: str) -> None:
    """The sealer as a job. Runs get the database between two batches."""
    while await db(seal_batch) == BATCH:
        pass


def set_columns(names: tuple[str, ...], rows: list[tuple[Any, ...]]) -> None:
    """Each row is the columns' values, then an id. `bulk_update` costs fifty times as much."""
    changes = ", ".join(f"{name} = %s" for name in names)
    with connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {Entry._meta.db_table} SET {changes} WHERE id = %s", rows)


def _start(signer: Signer) -> Head | None:
    """Begin the chain. If one was begun before, its head is gone, and a new one would hide that."""
    first = Entry.objects.values_list("id", flat=True).first()
    if first is None or sealed().exists():
        return None
    start = Head(pk=1, ids_follow=first - 1 if connection.vendor == "sqlite" else None)
    start.mac = signer.head(start)
    Head.objects.bulk_create([start], ignore_conflicts=True)
    return Head.objects.select_for_update().get(pk=1)


def _complain(end: Head) -> None:
    global _complained_of
    if _complained_of != (state := f"{end} {end.mac}"):
        _complained_of = state
        logger.error(
            "The audit log's head was altered, so sealing has stopped. Run `monstrum audit verify`."
        )
