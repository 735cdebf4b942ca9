"""The rules that a binding, or an entry of a delegate scope, sets on one resource."""

from functools import cached_property
from typing import Any

from bots.tools import Arguments, Denied, Match, RunContext
from resources.discovery import operations_of
from resources.models import Resource
from resources.scopes.base import Proposal, Scope
from resources.types import Limit, types


class Permit:
    def __init__(self, resource: Resource, limit: Limit) -> None:
        self.resource, self.limit = resource, limit

    def check(self, context: RunContext, operation: str, arguments: Arguments) -> Match:
        rules, vouched, exact = [], False, arguments
        ask = f"{operation} needs approval each time." if operation in self.limit.ask else ""
        proposal = Proposal(context, self.resource, operation, arguments, self.limit.key)
        for scope, compiled in self._rules:
            if match := scope.check(compiled, proposal):
                rules.append(match.rule)
                vouched, ask = vouched or match.vouched, ask or match.ask
                exact = {**exact, **(match.arguments or {})}
        return Match(", ".join(filter(None, rules)), vouched, ask, exact)

    def applies(self, scope: Scope, ask: list[str]) -> bool:
        return True

    @cached_property
    def _rules(self) -> list[tuple[Scope, Any]]:
        scopes, given = types[self.resource.type].scopes, self.limit.scope
        for key in given.keys() - {key for scope in scopes for key in scope.fields(self.resource)}:
            raise Denied(f"The binding has a limit that is not understood: {key}.")
        names = {each.name for each in operations_of(self.resource, hidden=True)}
        ask = [entry for entry in self.limit.ask if entry not in names]
        return [(scope, scope.compile(given, ask)) for scope in scopes if self.applies(scope, ask)]
