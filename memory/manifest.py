from typing import Any

from bots.models import Bot
from bots.registries import Part
from memory import entries, services
from memory.models import Memory
from memory.retrieval import services as retrieval
from memory.schemas import EmbedderSchema, MemoryPolicySchema
from monstrum.core.actor import Actor
from monstrum.core.manifest import Applying, Section

_USUAL = {"scope": "global", "target": "", "source": "user"}


def _apply_memories(actor: Actor, bot: Bot, items: Any, applying: Applying) -> None:
    actor.require("bots.manage")
    services.bring_in(actor=actor, bot=bot, items=items)


def _export_memories(actor: Actor, bot: Bot) -> Any:
    """A manifest is configuration, so what was learned or is private stays out of it."""
    items = services.export(actor, bot, source=Memory.Source.USER, private=False)
    return [{k: v for k, v in item.items() if v and v != _USUAL.get(k)} for item in items] or None


def _apply_policy(actor: Actor, bot: Bot, data: Any, applying: Applying) -> None:
    services.save_policy(actor=actor, bot=bot, data=data)


def _export_policy(actor: Actor, bot: Bot) -> Any:
    policy = entries.policy_of(actor.workspace_id, bot.pk)
    return dict(MemoryPolicySchema(policy).data) if policy.pk else None


def _apply_embeddings(actor: Actor, data: Any, applying: Applying) -> None:
    retrieval.choose(actor=actor, data=data)


def _export_embeddings(actor: Actor) -> Any:
    embedder = retrieval.embedder_of(actor)
    return dict(EmbedderSchema(embedder).data) if embedder.provider else None


memories = Part(_apply_memories, _export_memories)
policy = Part(_apply_policy, _export_policy)
embeddings = Section(_apply_embeddings, _export_embeddings, "providers.manage")
