"""The tools of a resource. Discovered ones are stored, so a server cannot change them unseen.

A stored tool is {"name", "description", "schema", "read_only_hint", "state"}. Its state is
"ready"; "new" or "changed", which hide it until it is reviewed; or "broken".
"""

from collections.abc import Sequence
from typing import Any

from bots.tools import compile_schema
from monstrum.core.text import storable_json
from resources.models import Resource
from resources.types import Operation, types


def operations_of(resource: Resource, *, hidden: bool = False) -> Sequence[Operation]:
    kind = types[resource.type]
    if not kind.discovers:
        return kind.operations(resource)
    return [
        Operation(
            tool["name"],
            tool["description"],
            tool["schema"],
            tool["name"] in resource.read_only_tools,
        )
        for tool in resource.discovered
        if hidden or tool["state"] == "ready"
    ]


def merge(stored: list[dict[str, Any]], found: Sequence[Operation]) -> list[dict[str, Any]]:
    """What to store after a discovery. The very first one needs no review: nothing is ticked yet."""
    known = {tool["name"]: tool for tool in stored}
    merged = {}
    for operation in found:
        tool = storable_json(
            {
                "name": operation.name,
                "description": operation.description,
                "schema": operation.schema,
            }
        )
        before = known.get(tool["name"])
        if not _compiles(tool["schema"]):
            state = "broken"
        elif before is None:
            state = "new" if stored else "ready"
        else:
            state = before["state"] if tool.items() <= before.items() else "changed"
        merged[tool["name"]] = {**tool, "read_only_hint": operation.read_only, "state": state}
    return [*merged.values()]


def _compiles(schema: Any) -> bool:
    try:
        compile_schema(schema)
    except ValueError:
        return False
    return isinstance(schema, dict) and schema.get("type") == "object"
