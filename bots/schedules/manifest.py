from functools import partial
from typing import Any

from bots.models import Bot
from bots.registries import Part
from bots.schedules import services
from bots.schedules.schemas import ScheduleSchema
from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, entries


def _apply(actor: Actor, bot: Bot, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        if item.get("deliver_to") and actor.journal is not None:
            # The channel may belong to a bot that comes later in the file.
            place = ("bots", bot.slug, "schedules", index)
            applying.later.append(partial(_save, actor, bot, item, *place))
        else:
            _save(actor, bot, item, index)


def _save(actor: Actor, bot: Bot, item: dict[str, Any], *place: str | int) -> None:
    schedule = services.of_bot(actor, bot).filter(name__iexact=item["name"]).first()
    with at(*place):
        services.save_schedule(actor=actor, bot=bot, schedule=schedule, data=item)


def _export(actor: Actor, bot: Bot) -> Any:
    # Applied elsewhere, a schedule that the bot made would gain the rights of whoever applies it.
    items = ScheduleSchema(services.of_bot(actor, bot).filter(self_made=False), many=True).data
    return [dict(item) for item in items] or None


part = Part(_apply, _export)
