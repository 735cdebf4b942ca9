"""Allowed Tools, MCP Servers and Built-in tools: a short way to edit a bot's own bindings.

A tick is a grant. A binding that is left with no tick is removed, because one with no operations
would grant them all.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from django.db import transaction

from bots.models import Bot
from bots.runtime import guardian
from bots.tools import RunContext
from monstrum.core.actor import Actor
from monstrum.core.console import ConsoleRequest, Panel
from monstrum.core.errors import Invalid, at
from resources import bindings, grants, services
from resources.clis import profiles
from resources.discovery import operations_of
from resources.models import Binding, Resource
from resources.schemas import in_workspace
from resources.types import platform, types

MCP, PLATFORM = "mcp", platform.TYPE.key
_SERVER = "server"  # An MCP server's only choice.


@dataclass(frozen=True)
class Picker:
    """The ticks of one binding, or of a resource that is not bound yet."""

    resource: Resource
    binding: Binding | None = None

    @property
    def key(self) -> str:
        return f"binding-{self.binding.pk}" if self.binding else f"resource-{self.resource.pk or 0}"

    @property
    def choices(self) -> list[str]:
        if self.resource.type == MCP:
            return [_SERVER]
        return [each.name for each in operations_of(self.resource)]

    @property
    def ticked(self) -> list[str]:
        if self.binding is None:
            return []
        listed = self.resource.type != MCP and self.binding.operations
        return [name for name in self.choices if not listed or name in listed]


def pickers(actor: Actor, bot: Bot) -> list[Picker]:
    rows = bindings.held_by(actor, bot).filter(resource__type__in=types)
    found = [
        Picker(row.resource, row)
        for row in rows
        if row.resource.type == MCP or not types[row.resource.type].discovers
    ]
    unbound = in_workspace(actor).exclude(pk__in=rows.values("resource"))
    found += map(Picker, unbound.filter(type__in=["repository", MCP, PLATFORM]))
    if not any(each.resource.type == PLATFORM for each in found):
        found.append(Picker(Resource(name=PLATFORM, type=PLATFORM)))
    return found


def platform_resource(actor: Actor) -> Resource:
    """Made on first need by whoever may bind it: it has no credential and leads nowhere."""
    actor.require("resources.bind")
    if known := in_workspace(actor).filter(type=PLATFORM).first():
        return known
    names = (f"{PLATFORM}{f'-{n}' if n > 1 else ''}" for n in count(1))
    name = next(n for n in names if not in_workspace(actor).filter(name__iexact=n).exists())
    data = {"name": name, "type": PLATFORM}
    draft = services.prepare(workspace_id=actor.workspace_id, resource=None, data=data)
    maker = Actor(
        actor.workspace_id, actor.name, actor.via, actor.user_id, frozenset({"resources.manage"})
    )
    return services.store(actor=maker, draft=draft)


@transaction.atomic
def save(*, actor: Actor, bot: Bot, ticks: Mapping[str, Sequence[str]]) -> list[Binding]:
    """`ticks` has the key of each picker that was shown. Returns the bindings that were saved."""
    actor.require("resources.bind")
    current = {each.key: each for each in pickers(actor, bot)}
    if any(ticks[key] for key in ticks.keys() - current.keys()):
        raise Invalid("The bot's bindings changed meanwhile. Look at them and choose again.")
    saved = []
    for key in (key for key in current if key in ticks):
        picker = current[key]
        wanted = [name for name in picker.choices if name in ticks[key]]
        if wanted == picker.ticked:
            continue
        if picker.binding and not wanted:
            bindings.unbind(actor=actor, binding=picker.binding)
        else:
            with at(picker.resource.name):
                saved.append(_grant(actor, bot, picker, wanted))
    return saved


def _grant(actor: Actor, bot: Bot, picker: Picker, wanted: list[str]) -> Binding:
    resource = picker.resource if picker.resource.pk else platform_resource(actor)
    if resource.type == MCP and not (wanted := [each.name for each in operations_of(resource)]):
        raise Invalid("It has no reviewed tools yet. Open it under Resources first.")
    data = bindings.describe(picker.binding) if picker.binding else {"resource": resource.name}
    data["operations"] = wanted
    return bindings.save_binding(actor=actor, holder=bot, binding=picker.binding, data=data)


def still_changing(actor: Actor, bot: Bot) -> dict[str, list[str]]:
    """The tools that Read-Only Mode leaves able to change something, by resource."""
    context = RunContext(
        actor.workspace_id, bot, user_id=actor.user_id, source="chat", kind="session"
    )
    found = defaultdict(list)
    for offer in guardian.resolve(context).values():
        tool, resource = offer.tool, getattr(offer.grants[0], "resource", None)
        confined = tool.resource == "+subagents" or (resource and resource.type == "repository")
        if not (tool.read_only or tool.internal or confined):
            found[tool.resource.lstrip("+")].append(tool.operation)
    return dict(found)


def _shown(request: ConsoleRequest, bot: Bot) -> dict[str, Any] | None:
    actor = request.actor
    if not (actor.can("resources.bind") or actor.can("resources.view")):
        return None
    every = pickers(actor, bot)
    return {
        "allowed": [each for each in every if each.resource.type not in (MCP, PLATFORM)],
        "servers": [each for each in every if each.resource.type == MCP],
        "built_in": [each for each in every if each.resource.type == PLATFORM],
        "no_selection": "" if profiles.selects_tools(bot) else profiles.NO_SELECTION,
        "from_roles": grants.effective(bot.pk, actor.workspace_id).filter(bot=None),
        "changing": still_changing(actor, bot) if bot.read_only else {},
    }


panel = Panel("bot.settings", "presets/_pickers.html", _shown)
