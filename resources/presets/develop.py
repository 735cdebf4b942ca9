"""Develop Session: a chat with a repository, in edit mode.

Its bot holds no binding. Each run is lent the one that the conversation's owner could make, for
as long as they still could.
"""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from bots.access import DEVELOP
from bots.chat import pages, services
from bots.history.models import Conversation
from bots.tools import Offer, RunContext
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.console import ConsoleRequest, Panel
from monstrum.core.schema import Named, Schema, validate
from monstrum.workspaces.access import actor_by_id
from resources import grants, health
from resources.models import Binding, Resource
from resources.presets.models import DevelopSession
from resources.schemas import in_workspace

PERMISSION = "resources.bind"


def repositories(actor: Actor) -> QuerySet[Resource]:
    actor.require(PERMISSION)
    return in_workspace(actor).filter(type="repository")


class DevelopSchema(Schema):
    repository = Named(repositories)


@transaction.atomic
def start(*, actor: Actor, data: Any) -> Conversation:
    actor.require(PERMISSION)
    resource = validate(DevelopSchema, data, actor=actor)["repository"]
    bot = get_object_or_404(pages.enabled_bots(actor), system_key=DEVELOP)
    conversation = services.start(actor=actor, bot=bot, title=f"Develop {resource}")
    DevelopSession.objects.create(conversation=conversation, resource=resource)
    audit.record(
        actor, "develop.started", resource, {"conversation": conversation.pk}, bot_id=bot.pk
    )
    return conversation


def offers(context: RunContext, bound: Mapping[str, Offer]) -> Mapping[str, Offer]:
    if context.bot.system_key != DEVELOP or context.audience != "members":
        return {}
    sessions = DevelopSession.objects.select_related("resource").filter(
        conversation=context.origin.get("checkout") or context.conversation_id,
        conversation__user=context.user_id or 0,
    )
    session, owner = sessions.first(), actor_by_id(context.user_id, context.workspace_id)
    if not (session and owner and owner.can(PERMISSION)):
        return {}
    # Nothing leaves the private checkout until a person takes the diff, so nobody is asked.
    binding = Binding(
        bot=context.bot,
        resource=session.resource,
        credential=health.first_credential(session.resource),
        approval=Binding.Approval.NEVER,
    )
    lent = grants.holdings_of([binding])
    for grant in lent.grants.values():
        grant.label = f"{owner.name}'s Develop Session on {session.resource}"
    return lent.offered(context)


def _pinned(request: ConsoleRequest, actor: Actor, **given: Any) -> dict[str, Any] | None:
    bot = pages.enabled_bots(actor).filter(system_key=DEVELOP).first()
    return {"bot": bot, "allowed": actor.can(PERMISSION)} if bot else None


panel = Panel("chat.start", "presets/_develop.html", _pinned)
