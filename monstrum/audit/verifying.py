"""Checks the whole log, a few hundred rows at a time, while others go on writing to it."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django.db import OperationalError, connection
from django.db.models import Count, Max, Q, QuerySet

from monstrum.audit import chain
from monstrum.audit.models import Entry, Head
from monstrum.core.errors import Invalid

_BATCH = 500
_COLUMNS = ("id", "seq", "link", "mac", "digest", "payload", "erasure", *chain.SIGNED)


class Tampered(Exception):
    """The message names the first entry that is wrong, and what is wrong with it."""


@dataclass
class Report:
    head: str = ""
    sealed: int = 0
    unsealed: int = 0
    erased: int = 0


def verify(kept_head: str | None = None) -> Report:
    """Raise `Tampered`, or return the head as it is now. `kept_head` is an earlier result."""
    kept = re.fullmatch(r"(\d{1,18}):([0-9a-f]{64})", (kept_head or "").strip().lower())
    if kept_head is not None and not kept:
        raise Invalid("A head reads NUMBER:HASH, as this command prints it.")
    last = chain.last_seq()  # Before the head: the sealer may move both meanwhile.
    stored = chain.head()
    check = _Check(stored or Head(ids_follow=None if Entry.objects.exists() else 0))
    check.walk()
    if (stored.mac != check.signer.head(stored) or last > stored.seq) if stored else last:
        raise Tampered(f"The chain's head was altered or removed. The last seal is number {last}.")
    check.rest()
    check.copies()
    if kept and (seq := int(kept[1])):
        link = chain.sealed().filter(seq=seq).values_list("link", flat=True).first()
        if link != kept[2]:
            problem = "another entry is there now" if link else f"the log ends at number {last}"
            raise Tampered(f"The log was cut: the head given is seal number {seq}, but {problem}.")
    return check.report


class _Check:
    def __init__(self, head: Head) -> None:
        self.head, self.signer = head, chain.Signer()
        self.report = Report(str(head))
        self.last_id = head.ids_follow if connection.vendor == "sqlite" else None

    def walk(self) -> None:
        link, report = Head().link, self.report
        rows = chain.sealed().filter(seq__lte=self.head.seq)
        for row in _stream(rows, "seq"):
            report.sealed += 1
            if row.seq < report.sealed:
                raise Tampered(f"The place of {_name(row)} was changed: it is out of order.")
            if row.seq > report.sealed:
                raise Tampered(
                    f"The entry with seal number {report.sealed}, before {_name(row)}, was removed."
                )
            self._entry(row)
            if row.link != (link := self.signer.link(link, row.seq, row.id, row.mac)):
                raise Tampered(f"The place of {_name(row)} was changed: it is out of order.")
            self._follows(row)
        if report.sealed < self.head.seq:
            raise Tampered(
                f"The entry with seal number {report.sealed + 1} was removed, and all after it."
            )
        if link != self.head.link or rows.count() != report.sealed:
            raise Tampered(f"The chain does not end at its head, seal number {self.head.seq}.")

    def rest(self) -> None:
        """What was not sealed when the check began. Each entry is still signed by itself."""
        issued = _last_issued_id() if self.last_id is not None else 0
        beyond = Q(seq=None) | Q(seq__gt=self.head.seq)
        for row in _stream(Entry.objects.filter(beyond), "id"):
            self._entry(row)
            self._follows(row)
            self.report.unsealed += 1
        if self.last_id is not None and self.last_id < issued:
            raise Tampered(f"Entry {self.last_id + 1} was removed, and all after it.")

    def copies(self) -> None:
        groups = Entry.objects.values("mac").annotate(count=Count("id"), copy=Max("id"))
        for group in groups.filter(count__gt=1).order_by("copy")[:1]:
            raise Tampered(f"Entry {group['copy']} is a copy of an earlier entry.")

    def _entry(self, row: Any) -> None:
        if self.signer.entry(row) != row.mac:
            raise Tampered(f"The fields of {_name(row)} were edited, or signed with another key.")
        if row.erasure or not row.payload:
            if row.payload or row.erasure != self.signer.erasure(row.mac):
                raise Tampered(f"The erasure of {_name(row)} is forged.")
            self.report.erased += 1
        elif hashlib.sha256(str(row.payload).encode()).hexdigest() != row.digest:
            raise Tampered(f"The payload of {_name(row)} was edited.")

    def _follows(self, row: Any) -> None:
        if self.last_id is not None:
            if row.id != self.last_id + 1:
                raise Tampered(f"Entry {self.last_id + 1}, before {_name(row)}, was removed.")
            self.last_id = row.id


def _stream(rows: QuerySet[Entry], key: str) -> Iterator[Any]:
    """No read stays open: on SQLite it would keep the write-ahead log from being emptied."""
    rest, row = rows, None
    while True:
        batch, count = rest.order_by(key).values_list(*_COLUMNS, named=True)[:_BATCH], 0
        try:
            for row in batch:
                count += 1
                yield row
        except (ValueError, AttributeError, TypeError, OperationalError) as error:
            # SQLite lets any column hold anything.
            if isinstance(error, OperationalError) and "decode" not in str(error):
                raise
            place = f"after {_name(row)}" if row else "at the start"
            raise Tampered(
                f"One of the {_BATCH} entries {place} holds a value that cannot be read."
            ) from None
        if count < _BATCH:
            return
        rest = rows.filter(**{f"{key}__gt": getattr(row, key)})


def _last_issued_id() -> int:
    with connection.cursor() as cursor:
        cursor.execute("SELECT seq FROM sqlite_sequence WHERE name = %s", [Entry._meta.db_table])
        return (cursor.fetchone() or [0])[0]


def _name(row: Any) -> str:
    return f"entry {row.id} ({row.action!r}, {row.at})"
