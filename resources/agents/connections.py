"""What a connected Agent changes: its presence, and the resources that stand for its tools."""

import re
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from monstrum.agent import protocol
from monstrum.audit import log as audit
from monstrum.core import live
from monstrum.core.actor import Actor
from monstrum.core.text import storable
from monstrum.workspaces.access import token_digest
from resources import discovery, services
from resources.agents.models import Agent
from resources.models import Resource
from resources.types import Operation


def topic(agent: Agent) -> str:
    """Its events: {"type": "check"}, and {"type": "call" | "cancel", "connection", "id", "frame"}."""
    return f"agent.{agent.pk}"


def resources_of(agent: Agent) -> QuerySet[Resource]:
    return Resource.objects.filter(
        workspace=agent.workspace_id, type="agent", config__agent__iexact=agent.name
    )


def behind(resource: Resource) -> Agent | None:
    rows = Agent.objects.filter(workspace=resource.workspace_id)
    return rows.filter(name__iexact=resource.config["agent"]).first()


@transaction.atomic
def connect(authorization: str) -> Agent | None:
    """The Agent whose key this is, with a new `connection` that replaces any earlier one."""
    scheme, _, key = authorization.partition(" ")
    rows = Agent.objects.filter(digest=token_digest(key.strip()))
    if scheme.lower() != "bearer" or not rows.update(connection=uuid4(), sources={}, **_alive()):
        return None
    agent = rows.get()
    audit.record(_actor(agent), "agent.connected", agent)
    live.publish(topic(agent), {"type": "check"})
    return agent


def renew(agent: Agent) -> int | None:
    """Keep it online. If this connection is no longer its own, the code to close it with."""
    if _current(agent).update(**_alive()):
        return None
    same_key = Agent.objects.filter(pk=agent.pk, digest=agent.digest).exists()
    return protocol.REPLACED if same_key else protocol.REVOKED


@transaction.atomic
def disconnect(agent: Agent) -> None:
    if _current(agent).update(connection=None, seen_at=timezone.now()):
        audit.record(_actor(agent), "agent.disconnected", agent)


@transaction.atomic
def register(agent: Agent, offer: protocol.Register) -> list[str]:
    """Make each source a resource, and merge its tools. Returns what the program should report."""
    reported = {
        "hostname": storable(offer.hostname)[:255],
        "version": storable(offer.version)[:40],
        "sources": {source.name: storable(source.problem)[:300] for source in offer.sources},
    }
    if not _current(agent).update(**reported):
        return []
    actor, notes = _actor(agent), []
    known = {resource.config["source"]: resource for resource in resources_of(agent)}
    for source in offer.sources:
        if source.problem:  # Its tools have not changed: they are out of reach for now.
            continue
        found = [Operation(t.name, t.description, t.schema, t.read_only) for t in source.tools]
        if resource := known.get(source.name):
            discovery.store(actor=actor, resource=resource, found=found)
        elif len(known) < protocol.MAX_SOURCES:
            config = {"agent": agent.name, "source": source.name}
            values = {"name": _free_name(agent, source.name), "type": "agent", "config": config}
            draft = services.Draft(resource=None, values=values, secrets={}, found=found)
            known[source.name] = resource = services.store(actor=actor, draft=draft)
        else:
            notes.append(f"{source.name} was left out: delete resources that are no longer used.")
            continue
        hidden = [t["name"] for t in resource.discovered if t["state"] in discovery.UNREVIEWED]
        review = f" Hidden until reviewed: {', '.join(hidden)}." if hidden else ""
        notes.append(f"{source.name} is the resource {resource}. Tools: {len(found)}.{review}")
    return notes


def _free_name(agent: Agent, source: str) -> str:
    name = stem = re.sub(r"[^\w.-]+", "-", f"{agent.name}-{source}")[:55]
    others, number = Resource.objects.filter(workspace=agent.workspace_id), 1
    while others.filter(name__iexact=name).exists():
        name = f"{stem}-{(number := number + 1)}"
    return name


def _current(agent: Agent) -> QuerySet[Agent]:
    return Agent.objects.filter(pk=agent.pk, connection=agent.connection)


def _alive() -> dict[str, Any]:
    now = timezone.now()
    return {"seen_at": now, "online_until": now + timedelta(seconds=settings.LEASE_SECONDS)}


def _actor(agent: Agent) -> Actor:
    rights = frozenset({"resources.manage"})
    return Actor(agent.workspace_id, f"Agent {agent.name}", "agent", permissions=rights)
