"""Which bots an actor can see and use."""

from django.core.exceptions import PermissionDenied
from django.db.models import CharField, Q, QuerySet
from django.http import Http404

from bots.models import Bot, Gate
from monstrum.core.actor import Actor
from monstrum.core.prepared import Param, Select
from monstrum.core.text import storable
from monstrum.workspaces import gates

REGULAR_CHAT = "regular-chat"  # Its `system_key` and its slug.
DEVELOP = "develop"
PINNED = (REGULAR_CHAT, DEVELOP)  # Built-in bots that are offered only where a chat starts.


def in_workspace(workspace_id: int | Param) -> QuerySet[Bot]:
    return Bot.objects.filter(Q(workspace=workspace_id) | Q(workspace=None))


_by_slug = Select(lambda: in_workspace(Param("workspace")).filter(slug=Param("slug", CharField())))
_gates = Select(
    lambda: Gate.objects.filter(content_object=Param("bot")).values_list("group__name", flat=True)
)


def visible_bots(actor: Actor) -> QuerySet[Bot]:
    bots = in_workspace(actor.workspace_id)
    if actor.can("bots.manage"):
        return bots
    if not actor.can("bots.view"):
        return bots.none()
    passed = Gate.objects.filter(group__name__in=gates.of_actor(actor)).values("content_object")
    return bots.filter(Q(restricted=False) | Q(pk__in=passed))


def listed_bots(actor: Actor) -> QuerySet[Bot]:
    """The visible bots that have a card."""
    return visible_bots(actor).exclude(system_key__in=PINNED)


def can_use(actor: Actor, bot: Bot) -> bool:
    """Says the same as `visible_bots`, for one bot. Every turn asks, so it has to be cheap."""
    if bot.workspace_id not in (actor.workspace_id, None):
        return False
    # `bot:<id>` is for an actor that stands for no account, such as a channel's known sender.
    if actor.can("bots.manage") or f"bot:{bot.pk}" in actor.permissions:
        return True
    return actor.can("bots.view") and (
        not bot.restricted or not set(_gates(bot=bot.pk)).isdisjoint(gates.of_actor(actor))
    )


def get_bot(actor: Actor, slug: str) -> Bot:
    for bot in _by_slug(workspace=actor.workspace_id, slug=storable(slug)):
        if can_use(actor, bot):
            return bot
    raise Http404


def can_edit(actor: Actor, bot: Bot) -> bool:
    """Whether the actor may change what the bot is in every workspace where it appears."""
    return actor.is_superuser or (
        actor.can("bots.manage") and bot.workspace_id == actor.workspace_id
    )


def require_edit(actor: Actor, bot: Bot) -> None:
    actor.require("bots.manage")
    if not can_edit(actor, bot):
        raise PermissionDenied("Only a superuser can change a global bot. Clone it instead.")


def newest_bot(actor: Actor) -> Bot | None:
    """The last bot that a person made, for the first-run checklist."""
    return visible_bots(actor).filter(system_key="").order_by("id").last()


def with_settings(bots: QuerySet[Bot]) -> QuerySet[Bot]:
    """Load all that `BotSchema` shows, in a fixed number of queries."""
    return bots.select_related("provider", "fallback_provider").prefetch_related(
        "gates__group", "placements__group"
    )
