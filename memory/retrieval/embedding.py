"""Embeds questions, and keeps every row embedded by the workspace's current model."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from bots.models import Bot
from bots.spend import ledger
from memory.models import Embedder, Memory, Passage
from memory.retrieval import vectors
from memory.retrieval.search import aside
from monstrum.core import leases, outbound, work
from monstrum.core.db import db
from monstrum.providers.adapters import adapters
from monstrum.providers.choice import BYTES_PER_TOKEN, Model
from monstrum.providers.messages import ModelError, Usage

BATCH = 32
MAX_CHARACTERS = 2000
QUESTION_SECONDS = 5
BATCH_SECONDS = 120
_PAUSE = timedelta(minutes=1)  # After a failure.

logger = logging.getLogger(__name__)


class _Item(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Used(msgspec.Struct):
    prompt_tokens: int = 0


class _Reply(msgspec.Struct):
    data: list[_Item]
    usage: _Used | None = None


def _in_use() -> QuerySet[Embedder]:
    return Embedder.objects.exclude(provider=None).select_related("provider")


def chosen(workspace_id: int) -> Embedder | None:
    return _in_use().filter(pk=workspace_id).first()


async def embed(
    embedder: Embedder, texts: Sequence[str], seconds: float, bot: Bot | None = None
) -> list[bytes]:
    """One packed vector for each text, paid for from the budget. Raises `ModelError`."""
    assert embedder.provider
    model, limit = Model(embedder.provider, embedder.model), MAX_CHARACTERS
    try:
        async with asyncio.timeout(seconds):
            while True:
                try:
                    return await _request(model, [text[:limit] for text in texts], bot)
                except ModelError as error:  # Some models take only a few hundred tokens.
                    if not error.overflow or (limit := limit // 2) < 100:
                        raise
    except TimeoutError:
        raise ModelError(f"The model {model} did not answer within {seconds:g} s.") from None


async def _request(model: Model, texts: list[str], bot: Bot | None) -> list[bytes]:
    provider, size = model.provider, sum(len(text.encode()) for text in texts)
    body = {"model": model.name, "input": texts, "encoding_format": "float"}
    async with (
        ledger.spending(provider.workspace_id, model, size + 2 * len(texts), bot=bot) as hold,
        adapters[provider.kind].exchange(provider, "embeddings", body) as response,
    ):
        reply = msgspec.json.decode(await outbound.read(response, 32 * 2**20), type=_Reply)
        tokens = reply.usage.prompt_tokens if reply.usage else 0
        guess = Usage(size // BYTES_PER_TOKEN + 1, estimated=True)
        hold.usage = Usage(tokens) if tokens > 0 else guess
        sizes = {len(item.embedding) for item in reply.data}
        if len(reply.data) != len(texts) or len(sizes) != 1 or 0 in sizes:
            raise ModelError(f"The model {model} did not return one vector for each text.")
    return [vectors.pack(item.embedding) for item in sorted(reply.data, key=lambda i: i.index)]


async def near(
    model: Any, shelves: Sequence[str], text: str, workspace_id: int, bot: Bot | None = None
) -> list[int]:
    """Rows that mean what the text means. Empty when that cannot be told: keywords remain."""
    try:
        if not (text.strip() and (embedder := await db(chosen, workspace_id))):
            return []
        [vector] = await embed(embedder, [text], QUESTION_SECONDS, bot)
        probe = vectors.Probe(embedder.generation, vector)
        return await aside(vectors.nearest, model, shelves, probe)
    except ModelError as error:
        logger.warning("Searching by keywords only: %s", error)
    except Exception:
        logger.exception("Searching by keywords only")
    return []


def waiting(embedder: Embedder) -> list[QuerySet[Any]]:
    """The rows that the current model has not embedded yet."""
    behind = {"workspace": embedder.pk, "generation__lt": embedder.generation}
    return [Memory.objects.filter(**behind, deleted=False), Passage.objects.filter(**behind)]


def _ready() -> QuerySet[Embedder]:
    return _in_use().filter(Q(retry_at=None) | Q(retry_at__lt=timezone.now()))


def due() -> list[int]:
    free = _ready().filter(leases.free())
    return [each.pk for each in free if any(rows.exists() for rows in waiting(each))]


def _claim(key: str) -> Embedder | None:
    claimed = leases.claim(_ready(), key)
    return claimed if claimed and claimed.provider else None  # This also loads the provider.


def _next_batch(embedder: Embedder) -> list[Any]:
    memories, passages = (rows.defer("terms", "vector") for rows in waiting(embedder))
    return [*memories[:BATCH]] or [*passages[:BATCH]]


@transaction.atomic
def _store(embedder: Embedder, rows: list[Any], packed: list[bytes]) -> None:
    leases.write(embedder, error="", retry_at=None)  # A change of model takes the lease away.
    stamp = {"generation": embedder.generation, "embedded_at": timezone.now()}
    for row, vector in zip(rows, packed, strict=True):
        # A row that was edited meanwhile stays waiting.
        type(row).objects.filter(pk=row.pk, content=row.content).update(vector=vector, **stamp)


def text_of(row: Memory | Passage) -> str:
    return f"{getattr(row, 'heading', '')}\n{row.content}".strip()


async def catch_up(key: str) -> None:
    if not (embedder := await db(_claim, key)):
        return
    ending: dict[str, Any] = {}
    try:
        with leases.hold(embedder):
            try:
                while rows := await db(_next_batch, embedder):
                    packed = await embed(embedder, [*map(text_of, rows)], BATCH_SECONDS)
                    await db(_store, embedder, rows, packed)
            except ModelError as error:
                ending = {"error": str(error), "retry_at": timezone.now() + _PAUSE}
        await db(leases.write, embedder, lease_until=None, **ending)
    except leases.LeaseLost:
        pass


job = work.Job(catch_up, due)
