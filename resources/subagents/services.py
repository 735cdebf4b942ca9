"""Every write to subagents, and to which bots have them."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from rest_framework import serializers

from bots import access, versions
from bots.models import Bot
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from monstrum.core.schema import Lines, ModelSchema, Name, Named, Schema, Text, validate
from monstrum.providers import services as providers
from resources.discovery import operations_of
from resources.schemas import in_workspace
from resources.subagents.builtin import BUILT_IN
from resources.subagents.models import Subagent
from resources.types import types


def managed(actor: Actor) -> QuerySet[Subagent]:
    actor.require("bots.manage")
    return Subagent.objects.filter(workspace=actor.workspace_id).select_related("provider")


def known_tools(actor: Actor) -> list[str]:
    """The operations of the workspace's resources."""
    resources = in_workspace(actor).filter(type__in=types)
    return [*dict.fromkeys(each.name for one in resources for each in operations_of(one))]


class SubagentSchema(ModelSchema):
    name = Name(style={"placeholder": "reviewer"})
    description = serializers.CharField(
        max_length=500, help_text="When to use it. The bot chooses by this."
    )
    prompt = Text(
        rows=8,
        required=True,
        allow_blank=False,
        max_length=50_000,
        help_text="Added to the bot's own system prompt.",
    )
    provider = Named(
        providers.in_workspace,
        required=False,
        allow_null=True,
        style={"placeholder": "The bot's", "width": 6},
    )
    model = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=200,
        help_text="Ignored by a bot whose model is locked.",
        style={"placeholder": "The provider's first", "width": 6},
    )
    tools = Lines(max_length=500, help_text="It gets those that the bot has too, and no others.")

    class Meta:
        model = Subagent
        fields = ["name", "description", "prompt", "provider", "model", "tools"]

    def validate_name(self, name: str) -> str:
        if name.casefold() in BUILT_IN:
            raise Invalid(f"{name} is built in. Choose another name.")
        return self.unique(managed(self.context["actor"]), "name", name)

    def validate_tools(self, names: list[str]) -> list[str]:
        known = known_tools(self.context["actor"])
        spelled = {name.casefold(): name for name in known}
        return sorted({n if n in known else spelled.get(n.casefold(), n) for n in names})

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """A model is stored with the provider that lists it."""
        provider = attrs.get("provider", getattr(self.instance, "provider", None))
        if not (model := attrs.get("model")):
            return {**attrs, "model": ""} if "provider" in attrs else attrs
        offered = providers.in_workspace(self.context["actor"]).order_by("-default")
        for each in [provider] if provider else offered:
            if model in each.model_names:
                return {**attrs, "provider": each}
        raise Invalid({"model": f"{model} is not listed by {provider or 'any provider'}."})

    def to_representation(self, subagent: Subagent) -> dict[str, Any]:
        shown = super().to_representation(subagent)
        return shown if subagent.provider_id else {**shown, "model": ""}


class PickSchema(Schema):
    subagents = Named(managed, many=True, label="Custom subagents")


@transaction.atomic
def save_subagent(*, actor: Actor, subagent: Subagent | None, data: Any) -> Subagent:
    actor.require("bots.manage")
    values = validate(SubagentSchema, data, subagent, actor=actor)
    subagent = subagent or Subagent(workspace_id=actor.workspace_id)
    if audit.save(actor, "subagent", subagent, values):
        for bot in subagent.bots.all():  # Their versions name it.
            versions.record(actor, bot)
    return subagent


@transaction.atomic
def delete_subagent(*, actor: Actor, subagent: Subagent) -> None:
    actor.require("bots.manage")
    bots = list(subagent.bots.all())
    audit.delete(actor, "subagent", subagent)
    for bot in bots:
        versions.record(actor, bot)


def of_bot(actor: Actor, bot: Bot) -> list[str]:
    return list(managed(actor).filter(bots=bot).values_list("name", flat=True))


@transaction.atomic
def pick(*, actor: Actor, bot: Bot, data: Any) -> None:
    before, chosen = of_bot(actor, bot), validate(PickSchema, data, actor=actor)["subagents"]
    if (after := sorted({each.name for each in chosen})) != sorted(before):
        access.require_edit(actor, bot)
        for dropped in Subagent.objects.filter(workspace=actor.workspace_id, bots=bot):
            dropped.bots.remove(bot)
        for subagent in chosen:
            subagent.bots.add(bot)
        changes = {"changes": {"subagents": {"old": before, "new": after}}}
        audit.record(actor, "bot.updated", bot, changes, bot_id=bot.pk)
        versions.record(actor, bot)
