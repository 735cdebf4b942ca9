"""Turns a bot's bindings into the tools and grants that the Guardian works with."""

import logging
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from bots.tools import Arguments, Call, Denied, Grant, Match, Offer, Output, RunContext, Tool, alias
from monstrum.core.prepared import Param, Select
from resources.discovery import operations_of
from resources.models import Binding
from resources.scopes.base import Proposal, Scope
from resources.types import Operation, Secret, types

logger = logging.getLogger(__name__)


class BindingGrant(Grant):
    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self.resource = resource = binding.resource
        self.kind = types[resource.type]
        self.label = f"the binding to {resource}"
        self.audience = binding.audience
        self.approval = binding.approval
        self.forbid_self_approval = binding.forbid_self_approval
        self.trusted = resource.trusted
        self.timeout_seconds = resource.timeout_seconds
        self.limits = " ".join(filter(None, (s.describe(binding.scope) for s in self.kind.scopes)))
        self.summary = f"{resource.description} {self.limits}".strip()

    def operations(self) -> list[Operation]:
        """With none ticked: all of a static type's, and none of a discovered one's."""
        ticked = set(self.binding.operations)
        everything = not (ticked or self.kind.discovers)
        return [each for each in operations_of(self.resource) if everything or each.name in ticked]

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> Match:
        if self.kind.needs_credential and not self.binding.credential:
            raise Denied(
                f"{self.resource} has no credential. Add one, and choose it in the binding."
            )
        rules, vouched = [], False
        ask = (
            f"{tool.operation} needs approval each time."
            if tool.operation in self.binding.ask
            else ""
        )
        exact = arguments
        for scope, compiled in self._rules:
            if match := scope.check(
                compiled, Proposal(context, self.resource, tool.operation, arguments)
            ):
                rules.append(match.rule)
                vouched, ask = vouched or match.vouched, ask or match.ask
                exact = {**exact, **(match.arguments or {})}
        return Match(", ".join(filter(None, rules)), vouched, ask, exact)

    def secrets(self) -> Iterable[Any]:
        return [self._secret()]

    async def execute(self, call: Call) -> Output:
        return await self.kind.execute(call, self.resource, self._secret())

    def _secret(self) -> Secret:
        return self.binding.credential.reveal() if self.binding.credential else {}

    @cached_property
    def _rules(self) -> list[tuple[Scope, Any]]:
        scopes, given = self.kind.scopes, self.binding.scope
        for key in given.keys() - {key for scope in scopes for key in scope.fields(self.resource)}:
            raise Denied(f"The binding has a limit that is not understood: {key}.")
        names = {each.name for each in operations_of(self.resource, hidden=True)}
        ask = [entry for entry in self.binding.ask if entry not in names]
        return [(scope, scope.compile(given, ask)) for scope in scopes]


def offers_of(bindings: Iterable[Binding]) -> dict[str, Offer]:
    found: dict[str, Offer] = {}
    for binding in bindings:
        try:
            grant = BindingGrant(binding)
            operations = grant.operations()
        except Exception:  # Such as a type whose package is gone. It grants nothing.
            logger.exception("The binding %s cannot be read", binding.pk)
            continue
        for each in operations:
            name = alias(binding.resource.name, each.name)
            tool = Tool(
                name,
                binding.resource.name,
                each.name,
                each.description,
                each.schema,
                each.read_only,
            )
            found[name] = Offer(tool, [*(found[name].grants if name in found else ()), grant])
    return found


_current = Select(
    lambda: Binding.objects.filter(
        bot=Param("bot"), resource__workspace=Param("workspace")
    ).select_related("resource", "credential")
).derive(offers_of)


def offers(context: RunContext) -> Mapping[str, Offer]:
    return _current(bot=context.bot.pk, workspace=context.workspace_id)
