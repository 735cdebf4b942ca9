"""Holds a delegated run to every delegate scope up its chain, as those scopes are now.

`origin["delegation"]` has one link per caller, outermost first: {"bot", "name", "binding",
"callee", "task", "call", "kind"}. A link names the binding, never its rules.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from bots.access import in_workspace
from bots.models import Bot
from bots.tools import Arguments, Call, Denied, Guard, Match, RunContext, Tool, ToolError
from monstrum.core.db import db
from resources import grants
from resources.models import Resource
from resources.permits import Permit
from resources.scopes.base import Scope
from resources.types import Limit, types

ALL = "all"
MAX_DEPTH = 5


def links_of(origin: dict[str, Any]) -> list[dict[str, Any]]:
    return origin.get("delegation") or []


def callee_of(resource: Resource) -> Bot | None:
    return in_workspace(resource.workspace_id).filter(pk=resource.config["bot_id"]).first()


class _Entry(Permit):
    """Unlike a binding, an entry grants nothing, so it limits only what it names."""

    operations: list[str]

    def applies(self, scope: Scope, ask: list[str]) -> bool:
        named = self.limit.scope.keys() & scope.fields(self.resource).keys()
        return bool(named) or any(map(scope.accepts_ask, ask))


class Ceiling:
    """One delegate scope: `all`, or a list of entries."""

    def __init__(self, workspace_id: int, key: str, caller: str, scope: Any) -> None:
        self.workspace_id, self.key, self.caller = workspace_id, key, caller
        self.everything = scope == ALL
        self.entries: list[dict[str, Any]] = scope if isinstance(scope, list) else []

    def permits(self, tool: Tool) -> list[_Entry]:
        listed = self._permits.get(tool.resource, []) if isinstance(tool, grants.BoundTool) else []
        return [each for each in listed if not each.operations or tool.operation in each.operations]

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> tuple[Match, Limit]:
        """One entry must admit the call whole. One that need not ask is preferred."""
        fitting, refusals = [], []
        for permit in self.permits(tool):
            try:
                fitting.append((permit.check(context, tool.operation, arguments), permit.limit))
            except Denied as denial:
                refusals.append(str(denial))
        if not fitting:
            why = " ".join(refusals) or f"{tool.operation} is not listed."
            raise Denied(f"{why} (the delegate scope that {self.caller} set)")
        return min(fitting, key=lambda each: bool(each[0].ask))

    def below(self, resource: str) -> Iterator["Ceiling"]:
        """What this scope adds once the chain has gone on through one of its bots."""
        if self.everything:
            return
        passing = [entry for entry in self.entries if entry["resource"] == resource]
        if not passing:
            yield Ceiling(self.workspace_id, self.key, self.caller, [])
        for entry in passing:
            if (inner := entry.get("scope", {}).get("delegate")) is not None:
                yield Ceiling(self.workspace_id, f"{self.key}/{resource}", self.caller, inner)

    @cached_property
    def _permits(self) -> dict[str, list[_Entry]]:
        names = {entry["resource"] for entry in self.entries}
        rows = Resource.objects.filter(workspace=self.workspace_id, name__in=names, type__in=types)
        resources = {each.name: each for each in rows}
        permits: dict[str, list[_Entry]] = {}
        for entry in self.entries:
            if resource := resources.get(entry["resource"]):
                mine = permits.setdefault(resource.name, [])
                key = f"{self.key}/{resource.pk}.{len(mine)}"
                limit = Limit(key, entry.get("scope", {}), entry.get("ask", []))
                mine.append(permit := _Entry(resource, limit))
                permit.operations = entry.get("operations", [])
        return permits


def ceilings_of(context: RunContext) -> list[Ceiling]:
    """A link whose binding is gone, or no longer serves this run, leaves no tools."""
    ceilings: list[Ceiling] = []
    for link in links_of(context.origin):
        grant = grants.holdings(link["bot"], context.workspace_id).grants.get(link["binding"])
        scope = None
        if (
            grant
            and grant.resource.config.get("bot_id") == link["callee"]
            and (context.audience == "members" or grant.audience == "everyone")
        ):
            scope = grant.binding.scope.get("delegate")
            ceilings += [inner for each in ceilings for inner in each.below(grant.resource.name)]
        key = f"binding:{link['binding']}"
        ceilings.append(Ceiling(context.workspace_id, key, link["name"], scope))
    return [each for each in ceilings if not each.everything]


class _Chain(Guard):
    def __init__(self, ceilings: list[Ceiling]) -> None:
        self.ceilings = ceilings

    def admits(self, context: RunContext, tool: Tool) -> bool:
        return all(ceiling.permits(tool) for ceiling in self.ceilings)

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> Match:
        ask = ""
        for ceiling in self.ceilings:
            match, _ = ceiling.check(context, tool, arguments)
            ask, arguments = ask or match.ask, match.arguments or arguments
        return Match(ask=ask, arguments=arguments)


class DelegationGuard(Guard):
    def for_run(self, context: RunContext) -> Guard | None:
        ceilings = ceilings_of(context)
        return _Chain(ceilings) if ceilings else None


async def limits_of(call: Call) -> list[Limit]:
    def read() -> list[Limit]:
        ceilings = ceilings_of(call.context)
        return [each.check(call.context, call.tool, call.arguments)[1] for each in ceilings]

    try:
        return await db(read) if links_of(call.context.origin) else []
    except Denied as denial:  # The scope changed since the decision.
        raise ToolError(f"Not run: {denial}") from None
