"""The one way an entry is written, whoever writes it. Callers have checked the right to."""

import hashlib
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from memory import places
from memory.models import Memory, Policy, Revision
from memory.retrieval.terms import terms_of
from monstrum.audit import log as audit
from monstrum.core.actor import Actor

STATE = (
    *("content", "category", "importance", "source"),
    *("scope", "key", "audience", "unverified", "deleted"),
)
ALWAYS = 8  # From this priority up, an entry is sent whatever the message is.


@dataclass(frozen=True)
class Author:
    actor: Actor
    conversation_id: UUID | None = None
    task_id: UUID | None = None


def of_bot(workspace_id: int, bot_id: int) -> QuerySet[Memory]:
    return Memory.objects.filter(workspace=workspace_id, bot=bot_id)


def within(reach: places.Reach) -> QuerySet[Memory]:
    """What a run may read. A deleted entry is on no shelf."""
    return of_bot(reach.workspace_id, reach.bot_id).filter(shelf__in=reach.shelves)


def count_within(reach: places.Reach) -> int:
    """A shelf belongs to one bot in one workspace, and its index skips everyone else's entries."""
    return Memory.objects.filter(shelf__in=reach.shelves).count()


def policy_of(workspace_id: int, bot_id: int) -> Policy:
    key = {"workspace_id": workspace_id, "bot_id": bot_id}
    return Policy.objects.filter(**key).first() or Policy(**key)


def digest(place: places.Place, content: str) -> str:
    """The same for the same words in the same place."""
    words = " ".join(content.casefold().split()).rstrip(".。")
    return hashlib.sha256(f"{place.scope}\n{place.key}\n{words}".encode()).hexdigest()[:32]


def state_of(memory: Memory) -> dict[str, Any]:
    return {name: getattr(memory, name) for name in STATE}


def derive(memory: Memory) -> Memory:
    """Fill the columns that follow from the entry's state."""
    place = places.Place(memory.scope, memory.key)
    shelf = places.shelf(memory.workspace_id, memory.bot_id, place, memory.audience)
    memory.shelf = "_" if memory.deleted else shelf
    memory.terms = " ".join(terms_of(memory.content))
    memory.private = place.private
    memory.digest = digest(place, memory.content)
    rule = memory.category == Memory.Category.RULE
    memory.priority = 0 if memory.unverified else memory.importance + 10 * rule
    return memory


def write(author: Author, memory: Memory, values: dict[str, Any], action: str = "") -> Memory:
    """Create or change an entry, inside a transaction that has locked it, and keep the version."""
    created, before = memory._state.adding, state_of(memory)
    changed = [name for name, value in values.items() if before[name] != value]
    if not (created or changed):
        return memory
    for name in changed:
        setattr(memory, name, values[name])
    if created:
        memory.conversation_id, memory.task_id = author.conversation_id, author.task_id
    memory.generation, memory.vector = 0, b""
    memory.version, memory.updated_at = memory.version + 1, timezone.now()
    derive(memory).save()
    action = action or ("created" if created else "deleted" if memory.deleted else "updated")
    _revision(author, memory, action).save()
    facts = {"id": memory.pk, "version": memory.version, "scope": memory.scope, "changes": changed}
    audit.record(
        author.actor,
        f"memory.{action}",
        memory,
        facts,
        bot_id=memory.bot_id,
        task_id=author.task_id,
    )
    return memory


def add_all(author: Author, memories: list[Memory]) -> None:
    """Store many new entries of one bot, in a few statements and with one line in the log."""
    if not memories:
        return
    for memory in memories:
        memory.version = 1
    Memory.objects.bulk_create(map(derive, memories), 500)
    Revision.objects.bulk_create((_revision(author, each, "imported") for each in memories), 500)
    facts, bot = {"ids": [memory.pk for memory in memories]}, memories[0].bot
    audit.record(
        author.actor, "memory.imported", f"{len(memories)} for {bot}", facts, bot_id=bot.pk
    )


def _revision(author: Author, memory: Memory, action: str) -> Revision:
    return Revision(
        memory=memory,
        version=memory.version,
        action=action,
        state=state_of(memory),
        actor=author.actor.name[:200],
        conversation_id=author.conversation_id,
        task_id=author.task_id,
    )
