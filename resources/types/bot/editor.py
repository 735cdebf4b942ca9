"""The form for a delegate scope: a choice, then each resource that the callee could reach."""

from typing import Any

from rest_framework import serializers

from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Lines, Schema
from resources import grants
from resources.editing import Editor, group_editor
from resources.models import Resource
from resources.schemas import in_workspace, operations_field, scope_field
from resources.types import types
from resources.types.bot.chain import ALL

_MODES = [
    ("none", "No tools: it can only answer"),
    ("listed", "Only its tools that are ticked below"),
    (ALL, "All of its own tools"),
]


def for_scope(actor: Actor, resource: Resource, value: Any) -> Editor:
    """`value` is None for a new binding, whose author must then choose."""
    entries = value if isinstance(value, list) else []
    group = Schema(label="Delegate scope", style={"template": "resources/bot/_delegate.html"})
    group.fields["mode"] = serializers.ChoiceField(
        _MODES,
        label="When it works for this caller, the bot may use",
        allow_blank=True,
        style={"placeholder": "Choose"},
        help_text="This is a ceiling: the bot never gets more than its own bindings and roles give it.",
    )
    mode = "" if value is None else ALL if value == ALL else "listed" if entries else "none"
    initial: dict[str, Any] = {"mode": mode}
    editors = {}
    for each in _reachable(actor, resource, {entry["resource"] for entry in entries}):
        own = [entry for entry in entries if entry["resource"] == each.name]
        for number, entry in enumerate(own or [{}]):
            editors[key := f"r{each.pk}_{number}"] = editor = _for_entry(actor, each, entry)
            group.fields[key], initial[key] = editor.field, editor.initial

    def read(posted: dict[str, Any]) -> Any:
        if posted.get("mode") not in dict(_MODES):
            raise Invalid({"mode": "Choose what the bot may use."})
        if posted["mode"] != "listed":
            return ALL if posted["mode"] == ALL else []
        listed = []
        for key, editor in editors.items():
            if posted[key]["use"]:
                with at(key):
                    listed.append(editor.read(posted[key]))
        if not listed:
            raise Invalid({"mode": "Tick at least one resource, or choose no tools."})
        return listed

    return Editor(group, initial, read)


def _for_entry(actor: Actor, resource: Resource, entry: dict[str, Any]) -> Editor:
    drawn, stored = scope_field(resource), entry.get("scope", {})
    drawn.fields.pop("delegate", None)  # An inner delegate scope is kept as the manifest gave it.
    limits = group_editor(actor, drawn, stored)
    for field in drawn.fields.values():
        field.help_text = ""  # These texts explain what an empty field means in a binding.
    group = Schema(label=resource.name)
    group.fields["use"] = serializers.BooleanField(label=resource.name)
    group.fields["operations"] = operations_field(resource, "None ticked sets no limit.")
    group.fields["scope"] = limits.field
    group.fields["ask"] = Lines(label="Always ask for")

    def read(posted: dict[str, Any]) -> dict[str, Any]:
        inner = {"delegate": stored["delegate"]} if "delegate" in stored else {}
        with at("scope"):
            scope = {**limits.read(posted["scope"]), **inner}
        listed = {key: posted[key] for key in ("operations", "ask")}
        return {"resource": resource.name, "scope": scope, **listed}

    return Editor(group, {**entry, "use": bool(entry), "scope": limits.initial}, read)


def _reachable(actor: Actor, resource: Resource, listed: set[str]) -> list[Resource]:
    """What the callee holds, and what the bots that it can call hold."""
    names, bots = set(listed), [resource.config["bot_id"]]
    for bot_id in bots:
        for grant in grants.holdings(bot_id, actor.workspace_id).grants.values():
            names.add(grant.resource.name)
            if grant.resource.type == "bot" and grant.resource.config["bot_id"] not in bots:
                bots.append(grant.resource.config["bot_id"])
    return [*in_workspace(actor).filter(name__in=names, type__in=types)]
