"""The settings of the embedded chat, what they expose, and what they may cost."""

from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.db.models import CharField
from django.http import Http404
from django.utils import timezone

from bots.chat.models import Embed, new_key
from bots.chat.schemas import EmbedSchema
from bots.chat.sockets import ACCESS_TOPIC
from bots.models import Bot
from bots.registries import Part
from bots.runtime.caps import Cap
from bots.tools import RunContext
from monstrum.audit import log as audit
from monstrum.core import live
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from monstrum.core.money import to_nanos
from monstrum.core.prepared import Param, Select
from monstrum.core.schema import validate
from monstrum.core.text import storable

SOURCE = "embed"

_of_bot = Select(lambda: Embed.objects.filter(workspace=Param("workspace"), bot=Param("bot")))
_by_key = Select(
    lambda: Embed.objects.filter(key=Param("key", CharField()), enabled=True).select_related("bot")
)


def settings_of(workspace_id: int, bot_id: int) -> Embed:
    """The stored settings, or else the defaults."""
    stored = _of_bot(workspace=workspace_id, bot=bot_id)
    return stored[0] if stored else Embed(workspace_id=workspace_id, bot_id=bot_id)


def published(key: str) -> Embed:
    for embed in _by_key(key=storable(key)):
        if embed.bot.workspace_id in (embed.workspace_id, None):
            return embed
    raise Http404


@transaction.atomic
def save(*, actor: Actor, bot: Bot, data: Any) -> Embed:
    actor.require("bots.manage")
    if not isinstance(data, dict):
        raise Invalid("Expected a mapping, such as {enabled: true}.")
    embed = settings_of(actor.workspace_id, bot.pk)
    if audit.save(actor, "embed", embed, validate(EmbedSchema, data, embed), bot_id=bot.pk):
        live.publish(ACCESS_TOPIC, {"type": "embed"})
    return embed


@transaction.atomic
def change_address(*, actor: Actor, bot: Bot) -> Embed:
    """Every copy of the old address stops working."""
    actor.require("bots.manage")
    embed = settings_of(actor.workspace_id, bot.pk)
    embed.key = new_key()
    embed.save(update_fields=["key"] if embed.pk else None)
    audit.record(actor, "embed.moved", embed, bot_id=bot.pk)
    live.publish(ACCESS_TOPIC, {"type": "embed"})
    return embed


def origin(bot: Bot, visitor: str) -> dict[str, Any]:
    return {"embed": {"visitor": visitor, "bot": bot.pk}}


def caps(context: RunContext) -> Iterator[Cap]:
    """A delegated task runs as another bot, so the origin says whose cap it spends."""
    if visit := context.origin.get("embed"):
        bot_id = visit.get("bot", context.bot.pk)
        usd = settings_of(context.workspace_id, bot_id).daily_cap_usd
        yield Cap(
            f"embed:{context.workspace_id}:{bot_id}:{timezone.now().date()}",
            None if usd is None else to_nanos(usd),
            "The daily cap of the embedded chat",
        )


def dependents(bot: Bot) -> Iterator[str]:
    for embed in bot.embeds.filter(enabled=True):
        sites = ", ".join(embed.origins)
        yield f"Its embedded chat{sites and f' on {sites}'} stops working."


def _export(actor: Actor, bot: Bot) -> dict[str, Any] | None:
    embed = settings_of(actor.workspace_id, bot.pk)
    return dict(EmbedSchema(embed).data) if embed.pk else None


part = Part(lambda actor, bot, data, applying: save(actor=actor, bot=bot, data=data), _export)
