"""Checks of a graph. Each error is placed at `<node id>.<field>`."""

from collections.abc import Callable
from functools import partial
from graphlib import CycleError
from typing import Any

import msgspec

from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Choice
from monstrum.core.text import storable_json
from workflows import expressions
from workflows.graph import Graph
from workflows.nodes import TYPES
from workflows.nodes.base import EACH, Expression, Node, Template, Values
from workflows.shapes import Identifier

MAX_NODES = 200


def clean_draft(items: Any) -> list[Node]:
    """Refuse what could not be stored or drawn. Settings may still be missing."""
    if not isinstance(items, list):
        raise Invalid("Expected a list. Start each item with a dash.")
    if len(items) > MAX_NODES:
        raise Invalid(f"A workflow can have {MAX_NODES} nodes at most, not {len(items):,}.")
    nodes: dict[str, Node] = {}
    for index, item in enumerate(items):
        with at(index, "id"):
            name = Identifier().run_validation(item.get("id") if isinstance(item, dict) else None)
        with at(name):
            if name in nodes:
                raise Invalid({"id": "Two nodes have this id."})
            nodes[name] = _clean_node(item)
    return [*nodes.values()]


def _clean_node(item: dict[str, Any]) -> Node:
    with at("type"):
        kind = TYPES[Choice([*TYPES]).run_validation(item.get("type"))]
    given = {key: value for key, value in item.items() if value not in (None, "", [], {})}
    if isinstance(given.get("after"), str):
        given["after"] = [given["after"]]
    checked = kind.schema(data={**given, "type": kind.key}, partial=True)
    checked.is_valid(raise_exception=True)
    node = {key: value for key, value in checked.validated_data.items() if value != ""}
    if "bot" in node:
        node["bot"] = node["bot"].lower()
    first = {key: node[key] for key in ("id", "type")}
    return storable_json(msgspec.json.decode(msgspec.json.encode({**first, **node}, enc_hook=str)))


def check_graph(nodes: list[Node]) -> None:
    """Everything that makes a clean draft fit to run, apart from what it names."""
    if not nodes:
        raise Invalid("Add a node first.")
    by_id = {node["id"]: node for node in nodes}
    _each(nodes, partial(_check_settings, by_id))
    try:
        graph = Graph(nodes)
    except CycleError as error:
        circle = error.args[1]
        text = f"These nodes form a circle: {' → '.join(circle)}. To repeat steps, use For each."
        raise Invalid({circle[0]: {"after": text}}) from None
    earlier: dict[str, set[str]] = {}
    needs: dict[str, dict[str, str]] = {}

    def check_place(node: Node) -> None:
        name = node["id"]
        earlier[name] = {n for e in graph.before[name] for n in (e.source, *earlier[e.source])}
        needs[name] = {}
        with at("after"):
            _check_loops(graph, name)
            needs[name] = _ways_to(graph, name, needs)
        _check_templates(graph, node, earlier[name])

    _each([by_id[name] for name in graph.order], check_place)


def check_references(actor: Actor, nodes: list[Node]) -> None:
    _each(nodes, lambda node: TYPES[node["type"]].check_references(actor, node))


def _each(nodes: list[Node], check: Callable[[Node], None]) -> None:
    faults = {}
    for node in nodes:
        try:
            check(node)
        except Invalid as error:
            faults[node["id"]] = error.detail
    if faults:
        raise Invalid(faults)


def _check_settings(by_id: dict[str, Node], node: Node) -> None:
    kind = TYPES[node["type"]]
    kind.schema(data=node).is_valid(raise_exception=True)
    kind.check(node)
    for edge in node.get("after", ()):
        source, _, port = edge.partition(".")
        if source not in by_id:
            raise Invalid({"after": f"There is no node {source}."})
        if port and port not in (ports := TYPES[by_id[source]["type"]].ports):
            raise Invalid({"after": f"{source} has no way {port}. It has: {', '.join(ports)}."})


def _check_loops(graph: Graph, name: str) -> None:
    if len({*map(graph.loop_behind, graph.before[name])}) > 1:
        raise Invalid(
            f"It follows nodes both inside and outside the loop {graph.loop_of[name]}. "
            "To go on after a loop, connect to the loop's own “next”."
        )
    if graph.types[name].key == "for_each":
        if graph.loop_of[name]:
            raise Invalid("A loop cannot be inside another loop.")
        if (name, EACH) not in graph.used:
            raise Invalid("Connect the nodes to repeat to its “each”.")


def _ways_to(graph: Graph, name: str, needs: dict[str, dict[str, str]]) -> dict[str, str]:
    """The way that each earlier node must take for this one to run."""
    routes = [{**needs[edge.source], edge.source: edge.port} for edge in graph.before[name]]
    if graph.types[name].key == "join":
        shared = routes[0].items() if routes else ()
        return {node: port for node, port in shared if all(r.get(node) == port for r in routes)}
    ways: dict[str, str] = {}
    for node, port in (each for route in routes for each in route.items()):
        if ways.setdefault(node, port) != port:
            raise Invalid(
                f"It can never run: it waits for both “{ways[node]}” and “{port}” of {node}. "
                "Bring the branches together with a Join."
            )
    return ways


def _check_templates(graph: Graph, node: Node, earlier: set[str]) -> None:
    loop = graph.loop_of[node["id"]]
    for key, field in graph.types[node["id"]].schema().fields.items():
        if key in node and isinstance(field, Template | Values):
            try:
                bare = isinstance(field, Expression)
                source = expressions.as_template(node[key]) if bare else node[key]
                for path in expressions.references(source):
                    _check_path(graph, path, earlier - {loop}, bool(loop))
            except expressions.ExpressionError as error:
                raise Invalid({key: str(error)}) from None


def _check_path(graph: Graph, path: list[str], earlier: set[str], looping: bool) -> None:
    roots = ["input", "nodes", "run", *(("item", "index") if looping else ())]
    problem = ""
    if path[0] not in roots:
        problem = f"There is no variable {path[0]}. Start with one of: {', '.join(roots)}."
    elif path[0] == "nodes":
        _, name, part, key, *_ = [*path, "", "", ""]
        if name not in earlier:
            problem = f"{'.'.join(path[:2])} is not a node that comes before this one."
            problem += ' Write an id with a dash as nodes["my-id"].' * ("-" in "".join(earlier))
        elif part not in ("", "output", "error", "status"):
            problem = f"A node has an output, an error and a status, but no {part}."
        elif key and (keys := graph.types[name].outputs(graph.nodes[name])) and key not in keys:
            problem = f"The output of {name} has no {key}. It has: {', '.join(keys)}."
    if problem:
        raise expressions.ExpressionError(problem)
