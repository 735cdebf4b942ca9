from typing import Any

from django.db import transaction

from bots.models import Bot
from bots.schemas import BotSchema
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.schema import validate


@transaction.atomic
def save_bot(*, actor: Actor, bot: Bot | None, data: dict[str, Any]) -> Bot:
    actor.require("bots.manage")
    values = validate(BotSchema, data, bot, actor=actor)
    bot = bot or Bot(workspace_id=actor.workspace_id)
    audit.save(actor, "bot", bot, values)
    return bot
