"""The log as a download, sent a few hundred rows at a time."""

import csv
import io
import json
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from django.db.models import Max, QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone

from monstrum.audit import log
from monstrum.audit.models import Entry
from monstrum.core.actor import Actor
from monstrum.core.db import db, release
from monstrum.core.errors import Invalid

FORMATS = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}
COLUMNS = (
    *("id", "seq", "at", "actor", "user_id", "via", "action", "target", "bot_id", "task_id"),
    *("payload_state", "payload", "digest", "link"),
)
_BATCH = 200


def plain(row: Any) -> dict[str, Any]:
    """An entry from `reading.visible_entries`, as the API and the exports give it."""
    state, payload = "erased" if row.erasure else "shown" if row.readable else "hidden", None
    if state == "shown":
        try:
            payload = json.loads(row.shown_payload)
        except ValueError:  # Someone has tampered with it, which is when the log is needed most.
            state = "damaged"
    known = {"target": row.shown_target, "payload_state": state, "payload": payload}
    if not row.readable:
        known["digest"] = ""  # It would confirm a guess at the payload.
    return {name: known[name] if name in known else getattr(row, name) for name in COLUMNS}


def download(
    actor: Actor, rows: QuerySet[Entry], kind: str, filters: dict[str, str]
) -> StreamingHttpResponse:
    """Oldest first, up to the moment of the request. The export is itself recorded."""
    if kind not in FORMATS:
        raise Invalid({"as": "Choose csv or jsonl."})
    rows = rows.filter(id__lte=Entry.objects.aggregate(last=Max("id"))["last"] or 0)
    log.record(actor, "audit.exported", kind, {"filters": filters})
    release()
    name = f"audit-{timezone.now():%Y-%m-%d}.{kind}"
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingHttpResponse(_chunks(rows, kind), content_type=FORMATS[kind], headers=headers)


async def _chunks(rows: QuerySet[Entry], kind: str) -> AsyncIterator[bytes]:
    # Asynchronous, because under ASGI Django reads a synchronous iterator to its end first.
    def batch(after: int) -> tuple[int, bytes]:
        found = [plain(row) for row in rows.filter(id__gt=after).order_by("id")[:_BATCH]]
        if kind == "csv":
            text = _csv([[_cell(value) for value in row.values()] for row in found])
        else:
            text = msgspec.json.Encoder().encode_lines(found)
        return found[-1]["id"] if found else 0, text

    if kind == "csv":
        yield b"\xef\xbb\xbf" + _csv([COLUMNS])  # Without the mark, Excel misreads UTF-8.
    after, text = await db(batch, 0)
    while after:
        yield text
        after, text = await db(batch, after)


def _csv(rows: list[Any]) -> bytes:
    csv.writer(buffer := io.StringIO(), quoting=csv.QUOTE_ALL).writerows(rows)
    return buffer.getvalue().encode()


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, dict):
        return msgspec.json.encode(value).decode()
    if isinstance(value, str) and value and (value[0].isspace() or value[0] in "=+-@＝＋－＠"):
        return f"'{value}"
    return msgspec.to_builtins(value)
