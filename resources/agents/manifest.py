"""Agents in a manifest. Keys are never part of one: an Agent that it creates has none yet."""

from typing import Any

from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, Section, entries
from resources.agents import services
from resources.agents.schemas import AgentSchema


def _apply(actor: Actor, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        known = services.visible_agents(actor).filter(name__iexact=item["name"]).first()
        with at(index):
            agent = services.save_agent(actor=actor, agent=known, data=item)
        if not known:
            applying.warnings.append(f"The Agent {agent} has no key. Make one on the Agents page.")


def _export(actor: Actor) -> Any:
    return AgentSchema(services.visible_agents(actor), many=True).data


section = Section(_apply, _export, "resources.view")
