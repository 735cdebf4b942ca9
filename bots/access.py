"""Which bots an actor can see and use."""

from django.db.models import CharField, Q, QuerySet
from django.http import Http404

from bots.models import Bot
from monstrum.core.actor import Actor
from monstrum.core.prepared import Param, Select
from monstrum.core.text import storable


def in_workspace(workspace_id: int | Param) -> QuerySet[Bot]:
    return Bot.objects.filter(Q(workspace=workspace_id) | Q(workspace=None))


_by_slug = Select(lambda: in_workspace(Param("workspace")).filter(slug=Param("slug", CharField())))


def visible_bots(actor: Actor) -> QuerySet[Bot]:
    allowed = actor.can("bots.view") or actor.can("bots.manage")
    return in_workspace(actor.workspace_id) if allowed else Bot.objects.none()


def can_use(actor: Actor, bot: Bot) -> bool:
    """Says the same as `visible_bots`, for one bot. Every turn asks, so it has to be cheap."""
    return bot.workspace_id in (actor.workspace_id, None) and (
        actor.can("bots.view") or actor.can("bots.manage")
    )


def get_bot(actor: Actor, slug: str) -> Bot:
    for bot in _by_slug(workspace=actor.workspace_id, slug=storable(slug)):
        if can_use(actor, bot):
            return bot
    raise Http404
