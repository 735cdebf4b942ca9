"""What other apps' pages say about a bot's memory."""

from typing import Any

from bots.models import Bot
from memory import services
from memory.models import Memory
from monstrum.core.console import ConsoleRequest

SHOWN = 20


def dependents(bot: Bot) -> list[str]:
    count = Memory.objects.filter(bot=bot, deleted=False).count()
    return [f"{count:,} memory entr{'y is' if count == 1 else 'ies are'} erased."] if count else []


def exposure(request: ConsoleRequest, bot: Bot) -> dict[str, Any]:
    """The entries that any visitor of the embedded chat can get the bot to repeat."""
    scopes = (Memory.Scope.GLOBAL, Memory.Scope.RESOURCE)
    rows = services.visible(request.actor, bot).filter(
        deleted=False, audience=Memory.Audience.EVERYONE, scope__in=scopes
    )
    return {"entries": rows[:SHOWN], "more": max(rows.count() - SHOWN, 0)}
