from typing import Any

from bots.registries import Part
from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, Section, entries
from resources.subagents import services
from resources.subagents.builtin import EVERYTHING


def _apply(actor: Actor, items: Any, applying: Applying) -> None:
    known = {EVERYTHING, *services.known_tools(actor)}
    for index, item in entries(items):
        with at(index):
            stored = services.managed(actor).filter(name__iexact=item["name"]).first()
            saved = services.save_subagent(actor=actor, subagent=stored, data=item)
        if unknown := ", ".join(name for name in saved.tools if name not in known):
            applying.warnings.append(f"The subagent {saved} lists what no resource has: {unknown}.")


def _export(actor: Actor) -> list[dict[str, Any]]:
    return [dict(services.SubagentSchema(each).data) for each in services.managed(actor)]


section = Section(_apply, _export, "bots.manage")
part = Part(
    lambda actor, bot, names, _: services.pick(actor=actor, bot=bot, data={"subagents": names}),
    lambda actor, bot: services.of_bot(actor, bot) or None,
    cloned=True,
)
