"""Pins any argument of any tool with a JSON Schema fragment."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rest_framework import serializers

from bots.tools import Denied, Match, compile_schema
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from resources.discovery import operations_of, undiscovered
from resources.editing import Editor
from resources.models import Resource
from resources.scopes import argument_rows
from resources.scopes.base import Proposal, Scope, Used

Pins = dict[str, dict[str, Any]]

_MOST_VALUES = 10
_MAX_RULES_SHOWN = 40
_KEYWORDS = {
    "string": {"pattern", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": {"items", "prefixItems", "contains", "minItems", "maxItems"},
    "object": {"properties", "required", "additionalProperties"},
}


class _PinsField(serializers.DictField):
    def __init__(self, resource: Resource) -> None:
        super().__init__(child=serializers.DictField(), required=False, label="Argument rules")
        self.resource = resource

    def to_internal_value(self, data: Any) -> Pins:
        pins = super().to_internal_value(data)
        schemas = {each.name: each.schema for each in operations_of(self.resource, hidden=True)}
        for tool, fragments in pins.items():
            if tool not in schemas and not undiscovered(self.resource):
                raise Invalid({tool: f"{self.resource} has no tool named {tool}."})
            for name, fragment in fragments.items():
                if name not in schemas.get(tool, {}).get("properties", [name]):
                    raise Invalid({tool: {name: f"{tool} has no such argument as {name}."}})
                try:
                    compile_schema(fragment if isinstance(fragment, dict | bool) else None)
                except ValueError as error:
                    message = f"Not a JSON Schema for {name}: {str(error).splitlines()[0]}"
                    raise Invalid({tool: {name: message}}) from None
        return pins

    def editor(self, actor: Actor, pins: Pins | None) -> Editor:
        schemas = {o.name: o.schema.get("properties", {}) for o in operations_of(self.resource)}
        return argument_rows.editor(schemas, pins or {})


class Arguments(Scope):
    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        return {"arguments": _PinsField(resource)}

    def compile(self, scope: dict[str, Any], ask: list[str]) -> Pins:
        return {
            tool: {name: pin is not False and _compile(pin) for name, pin in pins.items()}
            for tool, pins in scope.get("arguments", {}).items()
        }

    def check(self, rules: Pins, proposal: Proposal) -> Match | None:
        pins = rules.get(proposal.operation, {})
        _refuse_lookalikes(pins, proposal)
        for name, validator in pins.items():
            if validator is False:
                if name in proposal.arguments:
                    raise Denied(f"The argument {name} must be left out.")
                continue
            # Left out, it would take the server's default, which the rule cannot see.
            if name not in proposal.arguments:
                raise Denied(f"The argument {name} has a rule, so it must be given.")
            for error in validator.iter_errors(proposal.arguments[name]):
                raise Denied(f"The argument {name} breaks its rule: {error.message[:300]}.")
        return Match(f"the rules on {', '.join(pins)}") if pins else None

    def describe(self, scope: dict[str, Any]) -> str:
        rules = [
            (f"{tool}.{name}", pin)
            for tool, pins in scope.get("arguments", {}).items()
            for name, pin in pins.items()
        ]
        said = [f"`{name}` {_in_words(pin)}" for name, pin in rules[:_MAX_RULES_SHOWN]]
        more = "; and more" if len(rules) > _MAX_RULES_SHOWN else ""
        return f"Argument rules: {'; '.join(said)}{more}." if said else ""

    def narrowest(self, resource: Resource, calls: Sequence[Used]) -> dict[str, Any]:
        """Pins an argument that took a few values, each more than once. Free text is left alone."""
        by_tool: dict[str, list[dict[str, Any]]] = {}
        for call in calls:
            by_tool.setdefault(call.operation, []).append(call.arguments)
        pins: Pins = {}
        for tool, given in by_tool.items():
            for name in given[0]:
                if all(isinstance(each.get(name), str | int) for each in given):
                    counts = Counter(json.dumps(each[name]) for each in given)
                    if len(counts) <= _MOST_VALUES and min(counts.values()) > 1:
                        pins.setdefault(tool, {})[name] = {
                            "enum": [*map(json.loads, sorted(counts))]
                        }
        return {"arguments": pins} if pins else {}

    def widen(self, resource: Resource, scope: dict[str, Any], call: Used) -> dict[str, Any]:
        pins = dict(scope["arguments"].get(call.operation, {}))
        for name in pins.keys() & call.arguments.keys():
            pin, value = pins[name], call.arguments[name]
            if pin is not False and not _compile(pin).is_valid(value):
                plain = pin.keys() == {"enum"}
                pins[name] = (
                    {"enum": [*pin["enum"], value]} if plain else {"anyOf": [pin, {"const": value}]}
                )
        return {"arguments": {**scope["arguments"], call.operation: pins}}


def _compile(pin: Any) -> Any:
    return compile_schema(_typed(pin))


def _typed(pin: Any) -> Any:
    """In JSON Schema, `maximum: 50` alone says nothing against null or the text "1000"."""
    if not isinstance(pin, dict):
        return pin
    typed = dict(pin)
    for key in pin.keys() & {"anyOf", "allOf"}:
        typed[key] = [*map(_typed, pin[key])]
    if "items" in pin:
        typed["items"] = _typed(pin["items"])
    if "properties" in pin:
        typed["properties"] = {name: _typed(each) for name, each in pin["properties"].items()}
    kinds = [kind for kind, keywords in _KEYWORDS.items() if keywords & pin.keys()]
    return {"type": kinds, **typed} if kinds and not pin.keys() & {"enum", "const"} else typed


def _refuse_lookalikes(pins: dict[str, Any], proposal: Proposal) -> None:
    """A server that ignores letter case, as Go's do, would take `Project` for `project`."""
    pinned = {name.casefold(): name for name in pins}
    for name in proposal.arguments.keys() - pins.keys():
        if twin := pinned.get(name.casefold()):
            schemas = {each.name: each.schema for each in operations_of(proposal.resource)}
            if name not in schemas[proposal.operation].get("properties", ()):
                raise Denied(f"The argument {twin} has a rule, so it cannot be given as {name}.")


def _in_words(pin: Any) -> str:
    sample = next(iter(pin.get("enum", ())), "") if isinstance(pin, dict) else ""
    rows = argument_rows.rows_of(pin, None if isinstance(sample, str) else {"type": "number"})
    return " and ".join(
        f"{argument_rows.TESTS[test]}{value and f' `{value[:200]}`'}" for test, value in rows
    )
