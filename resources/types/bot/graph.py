"""Which bots can call which, and where the call graph page draws them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import TopologicalSorter

from bots.access import visible_bots
from bots.models import Bot
from monstrum.core.actor import Actor
from resources.models import Binding, Resource
from resources.types import types

WIDTH, HEIGHT = 176, 40
_COLUMN, _ROW, _MARGIN = 264, 68, 28


@dataclass
class Node:
    bot: Bot
    x: int = 0
    y: int = 0


@dataclass
class Edge:
    caller: Node
    callee: Node
    binding: Binding
    cycle: bool = False

    @property
    def limits(self) -> str:
        return types["bot"].scopes[0].describe(self.binding.scope)

    @property
    def path(self) -> str:
        """An SVG curve. One that does not lead to the right loops below the boxes."""
        a, b = self.caller, self.callee
        if b.x > a.x:
            x1, y1, x2, y2 = a.x + WIDTH, a.y + HEIGHT // 2, b.x, b.y + HEIGHT // 2
            middle = (x1 + x2) // 2
            # It arches over the columns that it skips, so that it does not seem to pass through.
            lift = _ROW // 2 + 8 if b.x - a.x > _COLUMN and a.y == b.y else 0
            return f"M{x1} {y1} C{middle} {y1 - lift} {middle} {y2 - lift} {x2} {y2}"
        x1, y1, x2, y2 = a.x + WIDTH // 2 - 16, a.y + HEIGHT, b.x + WIDTH // 2 + 16, b.y + HEIGHT
        return f"M{x1} {y1} C{x1} {y1 + 32} {x2} {y2 + 32} {x2} {y2}"


@dataclass
class Graph:
    nodes: list[Node]  # The bots that call or are called.
    edges: list[Edge]
    alone: list[Bot]

    @property
    def width(self) -> int:
        return max((node.x for node in self.nodes), default=0) + WIDTH + _MARGIN

    @property
    def height(self) -> int:
        return max((node.y for node in self.nodes), default=0) + HEIGHT + _MARGIN + 8


def build(actor: Actor) -> Graph:
    """Only the bots that the actor can see are in it."""
    actor.require("resources.view")
    nodes = {bot.pk: Node(bot) for bot in visible_bots(actor)}
    rows = Binding.objects.filter(resource__workspace=actor.workspace_id, resource__type="bot")
    bindings = rows.select_related("resource", "role").in_bulk()
    edges = []
    for pk, own, heir in rows.values_list("pk", "bot", "role__heirs__bots").distinct():
        caller, callee = nodes.get(own or heir), nodes.get(bindings[pk].resource.config["bot_id"])
        if caller and callee:
            edges.append(Edge(caller, callee, bindings[pk]))

    calls = defaultdict[int, set[int]](set)
    for edge in edges:
        calls[edge.caller.bot.pk].add(edge.callee.bot.pk)
    reach = {pk: _reach(calls, pk) for pk in nodes}
    for edge in edges:
        edge.cycle = edge.caller.bot.pk in reach[edge.callee.bot.pk]
    linked = {node.bot.pk for edge in edges for node in (edge.caller, edge.callee)}
    drawn = {pk: node for pk, node in nodes.items() if pk in linked}
    _place(drawn, edges)
    return Graph([*drawn.values()], edges, [n.bot for pk, n in nodes.items() if pk not in linked])


def dependents(bot: Bot) -> Iterable[str]:
    if count := Resource.objects.filter(type="bot", config__bot_id=bot.pk).count():
        yield f"Other bots can no longer delegate to it (Bot resources that point to it: {count})."


def _reach(calls: dict[int, set[int]], start: int) -> set[int]:
    seen, pending = {start}, [start]
    while pending:
        further = calls[pending.pop()] - seen
        seen |= further
        pending += further
    return seen


def _place(nodes: dict[int, Node], edges: list[Edge]) -> None:
    """A bot stands right of all its callers, but for the one call that closes a cycle."""
    callers: dict[int, set[int]] = {pk: set() for pk in nodes}
    for edge in edges:
        if edge.callee.bot.pk not in _reach(callers, edge.caller.bot.pk):
            callers[edge.callee.bot.pk].add(edge.caller.bot.pk)
    depth: dict[int, int] = {}
    for pk in TopologicalSorter(callers).static_order():
        depth[pk] = max((depth[each] + 1 for each in callers[pk]), default=0)
    for column in sorted(set(depth.values())):
        members = [pk for pk in nodes if depth[pk] == column]
        members.sort(key=lambda pk: min((nodes[each].y for each in callers[pk]), default=0))
        for row, pk in enumerate(members):
            nodes[pk].x, nodes[pk].y = _MARGIN + column * _COLUMN, _MARGIN + row * _ROW
