"""What the chat's pages and panels are drawn from."""

from collections import defaultdict
from typing import Any
from urllib.parse import quote

from django.db.models import Q, QuerySet

from bots.access import REGULAR_CHAT, visible_bots
from bots.chat import regular, services
from bots.groups import by_group
from bots.history.models import Conversation
from bots.models import Bot
from monstrum.core.actor import Actor
from monstrum.core.console import ConsoleRequest
from monstrum.providers import choice
from monstrum.providers import services as providers
from monstrum.providers.messages import ModelError

RECENT_PER_BOT = 3
RECENT_READ = 300
SIDEBAR_BOTS = 20


def socket_of(actor: Actor, bot: Bot) -> str:
    return f"/ws/{actor.workspace_id}/bots/{quote(bot.slug)}/chat/"


def default_model(actor: Actor, bot: Bot) -> choice.Model | None:
    try:
        return choice.choose(actor.workspace_id, bot.provider_id, bot.model)
    except ModelError:
        return None


def enabled_bots(actor: Actor) -> QuerySet[Bot]:
    return visible_bots(actor).exclude(status=Bot.Status.DISABLED)


def chat(actor: Actor, bot: Bot, conversation: Conversation | None) -> dict[str, Any]:
    """The context of `chat/_chat.html`."""
    offered = list(providers.in_workspace(actor))
    lists = {provider.name: provider.model_names for provider in offered}
    shown = default = None
    if own := default_model(actor, bot):
        shown = default = {"provider": own.provider.name, "model": own.name}
        lists[own.provider.name] = list(dict.fromkeys([own.name, *own.provider.model_names]))
    if conversation and not bot.lock_model:
        for provider in offered:
            if (
                provider.pk == conversation.provider_id
                and conversation.model in provider.model_names
            ):
                shown = {"provider": provider.name, "model": conversation.model}
    if bot.lock_model and default:
        lists = {default["provider"]: [default["model"]]}
    return {
        "bot": bot,
        "conversation": conversation,
        "socket": socket_of(actor, bot),
        "own": not conversation or services.is_own(actor, conversation),
        "regular": regular.is_regular(bot),
        "has_provider": bool(offered),
        "models": default and {"lists": lists, "default": default, "shown": shown},
    }


def sidebar(request: ConsoleRequest) -> dict[str, Any] | None:
    """Where not all bots fit: Regular Chat, those last talked to, then the first by name."""
    actor = request.actor
    enabled = enabled_bots(actor)
    if not (first := list(enabled.values_list("pk", flat=True)[: SIDEBAR_BOTS + 1])):
        return None
    recent = defaultdict(list)
    for row in services.mine(actor).exclude(title="").values("id", "bot_id", "title")[:RECENT_READ]:
        recent[row["bot_id"]].append(row)
    if more := len(first) > SIDEBAR_BOTS:
        kept = list(dict.fromkeys([*recent, *first]))[:SIDEBAR_BOTS]
        enabled = enabled.filter(Q(pk__in=kept) | Q(system_key=REGULAR_CHAT))
    shown = list(enabled)
    grouped = (bot for section in by_group(actor, shown) for bot in section.bots)
    bots = [*filter(regular.is_regular, shown), *grouped]
    return {"entries": [(bot, recent[bot.pk][:RECENT_PER_BOT]) for bot in bots], "more": more}
