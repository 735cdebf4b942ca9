"""The shape of a workflow: who comes after whom, and which loop a node is in."""

import json
from collections import defaultdict
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import NamedTuple

from workflows.nodes import TYPES
from workflows.nodes.base import EACH, Node


class Edge(NamedTuple):
    source: str
    port: str


class Graph:
    """Needs every connection to name a node. Raises `graphlib.CycleError`."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = {node["id"]: {**TYPES[node["type"]].defaults, **node} for node in nodes}
        self.types = {node["id"]: TYPES[node["type"]] for node in nodes}
        self.before = {node["id"]: [*map(self._edge, node.get("after", ()))] for node in nodes}
        self.used = {edge for edges in self.before.values() for edge in edges}
        sources = {name: [edge.source for edge in edges] for name, edges in self.before.items()}
        self.order = [*TopologicalSorter(sources).static_order()]
        self.loop_of: dict[str, str] = {}  # Empty for a node that is in no loop.
        self.members: dict[str, list[str]] = defaultdict(list)  # By loop, in order.
        for name in self.order:
            self.loop_of[name] = max(map(self.loop_behind, self.before[name]), default="")
            self.members[self.loop_of[name]].append(name)

    def loop_behind(self, edge: Edge) -> str:
        return edge.source if edge.port == EACH else self.loop_of[edge.source]

    def _edge(self, text: str) -> Edge:
        source, _, port = text.partition(".")
        return Edge(source, port or self.types[source].ports[0])


@lru_cache(128)
def load(definition: str) -> Graph:
    return Graph(json.loads(definition))
