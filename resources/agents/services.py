"""What people do with Agents."""

import secrets
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from monstrum.audit import log as audit
from monstrum.core import live
from monstrum.core.actor import Actor
from monstrum.core.schema import validate
from monstrum.workspaces.access import token_digest
from resources import services as resources
from resources.agents import connections
from resources.agents.models import Agent
from resources.agents.schemas import AgentSchema


def visible_agents(actor: Actor) -> QuerySet[Agent]:
    if not actor.can("resources.manage"):
        actor.require("resources.view")
    return Agent.objects.filter(workspace=actor.workspace_id)


def get_agent(actor: Actor, name: str) -> Agent:
    return get_object_or_404(visible_agents(actor), name=name)


@transaction.atomic
def save_agent(*, actor: Actor, agent: Agent | None, data: dict[str, Any]) -> Agent:
    actor.require("resources.manage")
    values = validate(AgentSchema, data, agent, others=visible_agents(actor))
    agent = agent or Agent(workspace_id=actor.workspace_id)
    audit.save(actor, "agent", agent, values)
    return agent


@transaction.atomic
def create_agent(*, actor: Actor, data: dict[str, Any]) -> tuple[Agent, str]:
    agent = save_agent(actor=actor, agent=None, data=data)
    return agent, issue_key(actor=actor, agent=agent)


@transaction.atomic
def issue_key(*, actor: Actor, agent: Agent) -> str:
    """Return a new key, which cannot be shown again. The earlier one stops working."""
    key = "msa_" + secrets.token_urlsafe(32)
    _set_key(actor, agent, token_digest(key), "agent.key_issued")
    return key


@transaction.atomic
def revoke_key(*, actor: Actor, agent: Agent) -> None:
    _set_key(actor, agent, None, "agent.key_revoked")


@transaction.atomic
def delete_agent(*, actor: Actor, agent: Agent) -> None:
    """Its resources go with it, so it is refused while one of them is bound."""
    actor.require("resources.manage")
    for resource in connections.resources_of(agent):
        resources.delete_resource(actor=actor, resource=resource)
    live.publish(connections.topic(agent), {"type": "check"})
    audit.delete(actor, "agent", agent)


def _set_key(actor: Actor, agent: Agent, digest: str | None, action: str) -> None:
    actor.require("resources.manage")
    agent.digest, agent.connection = digest, None
    agent.save(update_fields=["digest", "connection"])
    audit.record(actor, action, agent)
    live.publish(connections.topic(agent), {"type": "check"})
