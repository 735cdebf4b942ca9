"""Every write that grants a tool to a bot, or takes one away."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from bots.models import Bot
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from resources.models import Binding
from resources.schemas import binding_values


def of_bot(actor: Actor, bot: Bot) -> QuerySet[Binding]:
    rows = Binding.objects.filter(bot=bot, resource__workspace=actor.workspace_id)
    return rows.select_related("bot", "resource", "credential")


@transaction.atomic
def save_binding(
    *, actor: Actor, bot: Bot, binding: Binding | None, data: dict[str, Any]
) -> Binding:
    """`data` describes the whole binding: what it leaves out goes back to its default."""
    actor.require("resources.bind")
    binding = binding or Binding(bot=bot)
    audit.save(actor, "binding", binding, binding_values(actor, data), bot_id=bot.pk)
    return binding


@transaction.atomic
def unbind(*, actor: Actor, binding: Binding) -> None:
    actor.require("resources.bind")
    audit.delete(actor, "binding", binding, bot_id=binding.bot_id)


@transaction.atomic
def replace_bindings(*, actor: Actor, bot: Bot, items: Any) -> None:
    if not isinstance(items, list):
        raise Invalid("Expected a list of bindings. Write [] for none.")
    unused = list(of_bot(actor, bot))
    for index, item in enumerate(items):
        name = str(item.get("resource", "")).strip().casefold() if isinstance(item, dict) else ""
        binding = next((each for each in unused if each.resource.name.casefold() == name), None)
        if binding:
            unused.remove(binding)
        with at(index):
            save_binding(actor=actor, bot=bot, binding=binding, data=item)
    for binding in unused:
        unbind(actor=actor, binding=binding)
