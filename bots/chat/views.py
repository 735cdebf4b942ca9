from django.http import HttpResponse

from bots.history.access import visible_conversations
from bots.pages import open_tab, render_tab
from monstrum.core.console import ConsoleRequest
from monstrum.providers.services import in_workspace


def overview(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, "bot")
    mine = visible_conversations(actor).filter(
        bot=bot, user=actor.user_id, source="chat", ended_at=None
    )
    context = {
        "conversation": None if "new" in request.GET else mine.order_by("id").last(),
        "has_provider": in_workspace(actor).exists(),
    }
    return render_tab(request, bot, "bot", "chat/overview.html", context)
