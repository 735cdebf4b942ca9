"""Another bot as a resource: the caller hands it an instruction, and gets its answer."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q
from rest_framework import serializers

from bots.access import in_workspace, visible_bots
from bots.models import Bot
from bots.registries import dependents, guards
from bots.runtime import hooks
from bots.tools import Output, ToolError
from monstrum.core import schema
from monstrum.core.actor import Actor
from monstrum.core.console import Panel, panels
from monstrum.core.db import db
from monstrum.core.errors import Invalid
from resources import grants
from resources.editing import Editor
from resources.models import Binding, Resource
from resources.types import BoundCall, Operation, ResourceType, Secret, arguments
from resources.types.bot import chain, graph, running
from resources.types.bot.scope import Delegation


class _Callee(serializers.CharField):
    def editor(self, actor: Actor, value: Any) -> Editor:
        choices = [(bot.slug, bot.name) for bot in visible_bots(actor)]
        style = {"placeholder": "Choose a bot"}
        return Editor(
            serializers.ChoiceField(choices, label="Bot", allow_blank=True, style=style), value
        )


class Config(schema.Schema):
    bot = _Callee(max_length=100)


def _warning(scope: Any, callee: Bot | None, held: grants.Holdings) -> str:
    if callee is None:
        return "The bot that it calls has been deleted."
    if not scope:
        return f"It has no delegate scope, so {callee} gets no tools. List some, or write `all`."
    if scope == chain.ALL or any(
        entry["resource"] == offer.tool.resource
        and offer.tool.operation in entry.get("operations", [offer.tool.operation])
        for entry in scope
        for offer in held.offers.values()
    ):
        return ""
    return f"{callee} has been granted nothing that the delegate scope lists, so it gets no tools."


class BotType(ResourceType):
    key = "bot"
    label = "Bot"
    description = "Hand work to another bot, which may use only what the delegate scope lists."
    icon = "bot"
    order = 40
    config = Config
    scopes = (Delegation(),)
    timeout_seconds = 900
    own_timeout = True
    repeatable = True

    def ready(self) -> None:
        guards.add("delegation", chain.DelegationGuard())
        grants.outer_limits.add("delegation", chain.limits_of)
        hooks.task_finished.add("delegation", running.on_finished)
        panels.add("call-graph", Panel("bots.actions", "resources/bot/_button.html"))
        dependents.add("callers", graph.dependents)

    def operations(self, resource: Resource) -> Sequence[Operation]:
        description = (
            f"Hand a task to the bot {resource} and get its answer. It cannot see this "
            f"conversation, so say all that it needs. {resource.description}"
        )
        follow_up = "True to continue your last exchange with this bot, which it then remembers."
        takes = arguments(
            ["instruction"],
            instruction={"type": "string", "minLength": 1},
            follow_up={"type": "boolean", "description": follow_up},
        )
        return [Operation("bot_delegate", description.strip(), takes)]

    def place(self, resource: Resource) -> str:
        return resource.config["bot"]

    def settle(self, actor: Actor, resource: Resource, config: dict[str, Any]) -> dict[str, Any]:
        """The id counts, so that no other bot can step in by taking over a slug."""
        name = config["bot"]
        found = visible_bots(actor).filter(Q(slug__iexact=name) | Q(name__iexact=name))
        if bot := min(found, key=lambda each: each.slug != name, default=None):
            return {"bot": bot.slug, "bot_id": bot.pk}
        if resource.pk and name == self.shown_config(resource)["bot"]:
            return resource.config
        raise Invalid({"bot": f"There is no bot {name}. Create it first."})

    def shown_config(self, resource: Resource) -> dict[str, Any]:
        bot = chain.callee_of(resource)
        return {"bot": bot.slug if bot else resource.config["bot"]}

    def warnings(self, actor: Actor, bindings: Sequence[Binding]) -> list[str]:
        ids = [each.resource.config["bot_id"] for each in bindings]
        callees = in_workspace(actor.workspace_id).in_bulk(ids)
        held = grants.of_bots(ids, actor.workspace_id)
        return [
            _warning(binding.scope.get("delegate"), callees.get(pk), held[pk])
            for binding, pk in zip(bindings, ids, strict=True)
        ]

    async def test(self, resource: Resource, secret: Secret) -> str:
        bot = await db(chain.callee_of, resource)
        if bot is None:
            raise ToolError("The bot has been deleted. Choose another.")
        if bot.status != Bot.Status.RUNNING:
            raise ToolError(f"{bot} is {bot.status}, so it takes no tasks. Resume it first.")
        return f"{bot} takes tasks."

    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        return await running.delegate(call, resource)


TYPE = BotType()
