"""A workspace's choice of embedding model."""

from typing import Any

from django.db import transaction
from django.db.models import F

from memory.models import Embedder, Memory, Passage
from memory.retrieval import embedding
from memory.schemas import EmbedderSchema
from monstrum.audit import log as audit
from monstrum.core import work
from monstrum.core.actor import Actor
from monstrum.core.errors import Refused
from monstrum.core.schema import validate


def embedder_of(actor: Actor) -> Embedder:
    actor.require("providers.manage")
    key = {"workspace_id": actor.workspace_id}
    return Embedder.objects.filter(**key).first() or Embedder(**key)


def progress(embedder: Embedder) -> dict[str, Any]:
    total = Memory.objects.filter(workspace=embedder.pk, deleted=False).count()
    total += Passage.objects.filter(workspace=embedder.pk).count()
    left = sum(rows.count() for rows in embedding.waiting(embedder)) if embedder.provider else total
    return {"total": total, "embedded": max(total - left, 0), "error": embedder.error}


@transaction.atomic
def choose(*, actor: Actor, data: Any) -> Embedder:
    embedder = embedder_of(actor)
    values = validate(EmbedderSchema, data, embedder, actor=actor)
    if any(getattr(embedder, name) != value for name, value in values.items()):
        audit.save(actor, "embeddings", embedder, values)
        _start_over(embedder)
    return embedder


@transaction.atomic
def embed_again(*, actor: Actor) -> Embedder:
    """For when the provider serves another model under the same name."""
    if not (embedder := embedder_of(actor)).provider:
        raise Refused("Choose an embedding model first.")
    audit.record(actor, "embeddings.restarted", embedder)
    _start_over(embedder)
    return embedder


def _start_over(embedder: Embedder) -> None:
    """Old vectors stop being searched at once, and a worker that still makes them is refused."""
    Embedder.objects.filter(pk=embedder.pk).update(
        generation=F("generation") + 1, lease_until=None, error="", retry_at=None
    )
    embedder.refresh_from_db()
    work.wake("embeddings", embedder.pk)
