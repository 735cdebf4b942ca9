"""The tools of a resource. Discovered ones are stored, so a server cannot change them unseen.

A stored tool is {"name", "description", "schema", "read_only_hint", "state"}, and "extra" if it has
any. Its state is "ready"; "new" or "changed", which hide it until it is reviewed; "broken"; or
"removed". While a tool that was once ready is not, "reviewed" holds the form that was accepted.
"""

import difflib
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from django.db import transaction
from django.urls import reverse

from bots.tools import compile_schema
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.text import shorten, storable_json
from monstrum.inbox import services as inbox
from resources.models import Resource
from resources.types import Operation, types

Stored = dict[str, Any]

UNREVIEWED = ("new", "changed")
_NOTICE_CHARACTERS = 8000


def operations_of(resource: Resource, *, hidden: bool = False) -> Sequence[Operation]:
    kind = types[resource.type]
    if not kind.discovers:
        return kind.operations(resource)
    read_only = set(resource.read_only_tools)
    return [
        Operation(
            tool["name"],
            tool["description"],
            tool["schema"],
            tool["name"] in read_only,
            tool.get("extra", {}),
        )
        for tool in resource.discovered
        if hidden or tool["state"] == "ready"
    ]


def undiscovered(resource: Resource) -> bool:
    """Its tools are not known yet, as before a sign-in, so names of tools cannot be checked."""
    return types[resource.type].discovers and not resource.discovered


def merge(stored: list[Stored], found: Sequence[Operation]) -> list[Stored]:
    """What to store after a discovery. The very first one needs no review."""
    accepted = {tool["name"]: form for tool in stored if (form := _accepted(tool))}
    merged = {}
    for each in found:
        extra = {"extra": each.extra} if each.extra else {}
        tool = storable_json(
            {"name": each.name, "description": each.description, "schema": each.schema, **extra}
        )
        before = accepted.get(tool["name"])
        if not _compiles(tool["schema"]):
            state = "broken"
        elif not stored or before == _form(tool):
            state = "ready"
        else:
            state = "changed" if before else "new"
        kept = {"reviewed": before} if before and state != "ready" else {}
        merged[tool["name"]] = {**tool, "read_only_hint": each.read_only, "state": state, **kept}
    for tool in stored:
        if tool["name"] in accepted.keys() - merged.keys():
            merged[tool["name"]] = {**tool, "state": "removed", "reviewed": accepted[tool["name"]]}
    # An empty list would make the next discovery pass for the first.
    return [*merged.values()] or [{**tool, "state": "removed"} for tool in stored]


@transaction.atomic
def store(*, actor: Actor, resource: Resource, found: Sequence[Operation]) -> None:
    """Merge what was found, and send the managers what changed. The caller has checked the right."""
    before = {tool["name"]: (tool["state"], _form(tool)) for tool in _locked(resource)}
    tools = merge(resource.discovered, found)
    audit.save(actor, "resource", resource, {"discovered": tools})
    news = [
        tool
        for tool in tools
        if tool["state"] != "ready" and before.get(tool["name"]) != (tool["state"], _form(tool))
    ]
    if before and news:
        text = "\n\n".join(
            f"{tool['name']}: {tool['state']}\n{diff(tool)}".strip() for tool in news
        )
        inbox.notify(
            resource.workspace_id,
            "resource.changed",
            f"The tools of {resource} have changed. Bots cannot use these until you review them.",
            shorten(text, _NOTICE_CHARACTERS),
            permission="resources.manage",
            url=reverse("resource", args=[resource.name]),
        )


@transaction.atomic
def review(*, actor: Actor, resource: Resource, seen: Mapping[str, str | None]) -> None:
    """Accept new or changed tools by name. With a `digest`, only if that is still what they are."""
    actor.require("resources.manage")
    tools = {tool["name"]: dict(tool) for tool in _locked(resource)}
    for name, wanted in seen.items():
        if name not in tools:
            raise Invalid({"tools": f"{resource} has no tool named {name}."})
        if wanted and wanted != digest(tools[name]):
            raise Refused(f"{name} has changed again since you looked. Review it once more.")
        if tools[name]["state"] in UNREVIEWED:
            tools[name]["state"] = "ready"
            tools[name].pop("reviewed", None)
    audit.save(actor, "resource", resource, {"discovered": [*tools.values()]})


def digest(tool: Stored) -> str:
    return hashlib.sha256(json.dumps(_form(tool), sort_keys=True).encode()).hexdigest()[:32]


def diff(tool: Stored) -> str:
    """How a tool differs from what was accepted. All of a new one."""
    if tool["state"] not in UNREVIEWED:
        return ""
    lines = difflib.unified_diff(_lines(tool.get("reviewed")), _lines(_form(tool)), lineterm="")
    return "\n".join(line for line in [*lines][2:] if not line.startswith("@@"))


def _lines(form: Stored | None) -> list[str]:
    if not form:
        return []
    rest = {key: value for key, value in form.items() if key != "description"}
    shown = json.dumps(rest, indent=1, sort_keys=True, ensure_ascii=False)
    return [*form["description"].splitlines(), *shown.splitlines()]


def _locked(resource: Resource) -> list[Stored]:
    resource.discovered = (
        Resource.objects.select_for_update(no_key=True).get(pk=resource.pk).discovered
    )
    return resource.discovered


def _form(tool: Stored) -> Stored:
    return {key: tool[key] for key in ("description", "schema", "extra") if key in tool}


def _accepted(tool: Stored) -> Stored | None:
    return _form(tool) if tool["state"] == "ready" else tool.get("reviewed")


def _compiles(schema: Any) -> bool:
    try:
        compile_schema(schema)
    except ValueError:
        return False
    return isinstance(schema, dict) and schema.get("type") == "object"
