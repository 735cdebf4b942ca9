from typing import Any

from bots.access import can_edit
from bots.models import Bot
from bots.prompts import skills
from monstrum.core.console import ConsoleRequest, Panel


def _selection(request: ConsoleRequest, bot: Bot) -> dict[str, Any] | None:
    if not can_edit(request.actor, bot):
        return None
    available = skills.managed(request.actor).only("name", "description")
    return {"skills": available, "enabled": skills.of_bot(request.actor, bot)}


selector = Panel("bot.settings", "prompts/_selector.html", _selection)
