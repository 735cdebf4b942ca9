from functools import partial
from typing import Any

from bots import access, services
from bots.models import Bot
from bots.registries import parts
from bots.schemas import BotSchema
from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, Section, entries


def _apply(actor: Actor, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        given = {key: item.pop(key) for key in parts if key in item}
        bot = access.visible_bots(actor).filter(name__iexact=item["name"]).first()
        with at(index):
            bot = services.save_bot(actor=actor, bot=bot, data=item)
        # A bot's parts may name resources, roles and bots that come later in the file.
        applying.later.append(partial(_apply_parts, actor, bot, given, applying, index))


def _apply_parts(
    actor: Actor, bot: Bot, given: dict[str, Any], applying: Applying, index: int
) -> None:
    for key, value in given.items():
        with at("bots", index, key):
            parts[key].apply(actor, bot, value, applying)


def _export(actor: Actor) -> list[dict[str, Any]]:
    items = []
    for bot in access.visible_bots(actor).select_related("provider"):
        exported = {key: part.export(actor, bot) for key, part in parts.items()}
        items.append(
            {**BotSchema(bot).data, **{k: v for k, v in exported.items() if v is not None}}
        )
    return items


section = Section(_apply, _export, "bots.manage")
