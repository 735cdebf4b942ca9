"""Try a call: the Guardian's decision, with nothing run and nothing recorded."""

from dataclasses import dataclass
from typing import Any

from rest_framework import serializers

from bots.models import Bot
from bots.runtime import guardian
from bots.tools import Grant, Offer, RunContext, Tool
from monstrum.core.actor import Actor
from monstrum.core.schema import Choice, Schema, validate
from resources.editing import Editor
from resources.grants import BindingGrant
from resources.models import Binding
from resources.scopes import argument_rows


class TrySchema(Schema):
    tool = serializers.CharField(max_length=200)
    arguments = serializers.DictField(default=dict)
    audience = Choice(Binding.Audience.choices, default="members", label="On behalf of")
    tainted = serializers.BooleanField(default=False, label="The conversation holds outside text")


@dataclass
class Held:
    """One grant of a bot, with the tools that it gives."""

    grant: Grant
    tools: list[Tool]

    @property
    def binding(self) -> Binding | None:
        return self.grant.binding if isinstance(self.grant, BindingGrant) else None


def offers_of(actor: Actor, bot: Bot) -> dict[str, Offer]:
    actor.require("resources.view")
    return guardian.resolve(RunContext(actor.workspace_id, bot, user_id=actor.user_id))


def effective(actor: Actor, bot: Bot) -> list[Held]:
    """Every grant that the Guardian would weigh for this person's task, whatever offers it."""
    held: dict[Grant, Held] = {}
    for offer in offers_of(actor, bot).values():
        for grant in offer.grants:
            held.setdefault(grant, Held(grant, [])).tools.append(offer.tool)
    return [*held.values()]


def try_call(*, actor: Actor, bot: Bot, data: Any) -> guardian.Decision:
    """`tool` is the name that the model sees, or an operation that only one tool has."""
    actor.require("resources.view")
    call = validate(TrySchema, data)
    member = call["audience"] == "members"
    context = RunContext(
        actor.workspace_id,
        bot,
        user_id=actor.user_id if member else None,
        audience=call["audience"],
        tainted=call["tainted"] or not member,
    )
    offers, name = guardian.resolve(context), call["tool"]
    named = [key for key, offer in offers.items() if offer.tool.operation == name]
    if name not in offers and len(named) == 1:
        name = named[0]
    return guardian.decide(context, offers, name, call["arguments"])


def arguments_editor(tool: Tool) -> Editor:
    """One input for each of the tool's arguments. An empty one is left out."""
    group = Schema(label="Arguments")
    properties = {f"a{n}": item for n, item in enumerate(tool.schema.get("properties", {}).items())}
    for key, (name, schema) in properties.items():
        about = str(schema.get("description", ""))[:300] if isinstance(schema, dict) else ""
        group.fields[key] = serializers.CharField(label=name, help_text=about, required=False)

    def read(posted: dict[str, str]) -> dict[str, Any]:
        given = ((*properties[key], text) for key, text in posted.items())
        return {name: argument_rows.typed(text, schema) for name, schema, text in given}

    return Editor(group, {}, read)
