"""Turns a stored document into passages, in the background."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from django.db import transaction
from django.db.models import F, QuerySet

from memory.knowledge import parsing
from memory.models import Document, Original, Passage, shelf_for
from memory.retrieval.search import aside
from monstrum.core import leases, work
from monstrum.core.db import db

BATCH = 100
MAX_TRIES = 5
AT_ONCE = 2  # In each process.

_slots = asyncio.Semaphore(AT_ONCE)
_queued: set[str] = set()


def shelf_of(resource_id: int) -> str:
    return shelf_for("knowledge", resource_id)


def _unfinished() -> QuerySet[Document]:
    return Document.objects.filter(status__in=[Document.Status.PENDING, Document.Status.INDEXING])


def due() -> list[int]:
    return [*_unfinished().filter(leases.free()).order_by("pk").values_list("pk", flat=True)[:200]]


def _claim(key: str) -> Document | None:
    return leases.claim(_unfinished(), key, status=Document.Status.INDEXING, tries=F("tries") + 1)


async def index(key: str) -> None:
    if key in _queued:  # Every sweep asks again for what is waiting for a slot.
        return
    _queued.add(key)
    try:
        await _slots.acquire()
    finally:
        _queued.discard(key)
    try:
        if document := await db(_claim, key):
            with leases.hold(document), suppress(leases.LeaseLost, Original.DoesNotExist):
                await _index(document)
    finally:
        _slots.release()


async def _index(document: Document) -> None:
    parsed = parsing.Parsed(note="Indexing was interrupted too many times. Upload it again.")
    if document.tries <= MAX_TRIES:
        original = await aside(Original.objects.get, pk=document.pk)
        parsed = await asyncio.to_thread(parsing.parse_apart, document.format, bytes(original.data))
    pieces = parsed.passages
    for start in range(0, len(pieces), BATCH):
        await db(insert, document, pieces[start : start + BATCH], start, len(pieces))
    if pieces:
        published = {"edition": document.attempt, "passage_count": len(pieces)}
        await db(leases.write, document, title=parsed.title, **published)
    while await db(_drop_other_editions, document):
        pass
    kept = " The previous version is still searched." * bool(document.edition and not pieces)
    status = Document.Status.READY if pieces else Document.Status.FAILED
    await db(leases.write, document, status=status, note=parsed.note + kept, lease_until=None)


@transaction.atomic
def insert(document: Document, pieces: Sequence[parsing.Piece], start: int, total: int) -> None:
    leases.write(document, progress=100 * (start + len(pieces)) // total)
    Passage.objects.bulk_create(
        Passage(
            workspace_id=document.resource.workspace_id,
            shelf=shelf_of(document.resource_id),
            document=document,
            edition=document.attempt,
            position=position,
            **msgspec.structs.asdict(piece),
        )
        for position, piece in enumerate(pieces, start + 1)
    )


@transaction.atomic
def _drop_other_editions(document: Document) -> int:
    leases.write(document)
    stale = document.passages.exclude(edition=document.edition).values("pk")[: 2 * BATCH]
    return Passage.objects.filter(pk__in=stale).delete()[0]


job = work.Job(index, due)
