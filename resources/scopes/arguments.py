"""Pins any argument of any tool with a JSON Schema fragment."""

from typing import Any

from rest_framework import serializers

from bots.tools import Denied, Match, compile_schema
from monstrum.core.errors import Invalid
from resources.models import Resource
from resources.scopes.base import Proposal, Scope


class Arguments(Scope):
    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        def check(pins: dict[str, dict[str, Any]]) -> None:
            from resources.discovery import operations_of

            schemas = {each.name: each.schema for each in operations_of(resource, hidden=True)}
            for operation, fragments in pins.items():
                if operation not in schemas:
                    raise Invalid({operation: f"{resource} has no such tool."})
                for name, fragment in fragments.items():
                    if name not in schemas[operation].get("properties", [name]):
                        raise Invalid({operation: {name: "The tool has no such argument."}})
                    try:
                        compile_schema(fragment if isinstance(fragment, dict | bool) else None)
                    except ValueError as error:
                        message = f"Not a JSON Schema: {str(error).splitlines()[0]}"
                        raise Invalid({operation: {name: message}}) from None

        return {
            "arguments": serializers.DictField(
                child=serializers.DictField(),
                required=False,
                validators=[check],
                label="Argument rules",
                help_text="A JSON Schema per tool and argument. A pinned argument must be given.",
                style={"placeholder": "create_issue:\n  project: {enum: [OPS]}"},
            )
        }

    def compile(self, scope: dict[str, Any], ask: list[str]) -> dict[str, dict[str, Any]]:
        return {
            operation: {name: compile_schema(fragment) for name, fragment in fragments.items()}
            for operation, fragments in scope.get("arguments", {}).items()
        }

    def check(self, rules: dict[str, dict[str, Any]], proposal: Proposal) -> Match | None:
        for name, validator in rules.get(proposal.operation, {}).items():
            # Left out, it would take the server's default, which the rule cannot see.
            if name not in proposal.arguments:
                raise Denied(f"The argument {name} has a rule, so it must be given.")
            for error in validator.iter_errors(proposal.arguments[name]):
                raise Denied(f"The argument {name} breaks its rule: {error.message[:300]}.")
        return None

    def describe(self, scope: dict[str, Any]) -> str:
        pins = scope.get("arguments", {})
        names = [f"{operation}.{name}" for operation in pins for name in pins[operation]]
        return (
            f"These arguments are limited and must be given: {', '.join(names)}." if names else ""
        )
