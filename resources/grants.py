"""Turns a bot's bindings into the tools and grants that the Guardian works with."""

import logging
from collections.abc import Callable, Collection, Coroutine, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.db.models import Q, QuerySet

from bots.tools import Arguments, Call, Denied, Grant, Match, Offer, Output, RunContext, Tool, alias
from monstrum.core.prepared import Param, Select
from monstrum.core.registry import Registry
from resources.discovery import operations_of
from resources.models import Binding, BotRole
from resources.permits import Permit
from resources.types import BoundCall, Limit, Operation, ResourceType, Secret, types

logger = logging.getLogger(__name__)

# Limits from outside the binding that an executor must keep too.
outer_limits = Registry[Callable[[Call], Coroutine[Any, Any, list[Limit]]]]()
# Expressions of a bot's id and its workspace's. Each binding in `holdings` carries their values
# under these keys, so that they cost no query of their own.
facts = Registry[Callable[[Param, Param], Any]]()
# Tools that follow from those offered so far.
companions = Registry[Callable[[RunContext, Mapping[str, Offer]], Mapping[str, Offer]]]()


class BoundTool(Tool):
    """A tool of a resource. Tools from other sources may bear any resource's name."""


class BindingGrant(Grant):
    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self.resource = resource = binding.resource
        self.kind = types[resource.type]
        self.source = f"the role {binding.role}" if binding.role else "the binding"
        self.label = f"{self.source} {'on' if binding.role else 'to'} {resource}"
        self.audience = binding.audience
        self.approval = binding.approval
        self.forbid_self_approval = binding.forbid_self_approval
        self.trusted = resource.trusted
        self.timeout_seconds = None if self.kind.own_timeout else resource.timeout_seconds
        self.limits = " ".join(filter(None, (s.describe(binding.scope) for s in self.kind.scopes)))
        self.summary = f"{resource.description} {self.limits}".strip()
        self.permit = Permit(resource, Limit(f"binding:{binding.pk}", binding.scope, binding.ask))

    @cached_property
    def operations(self) -> dict[str, Operation]:
        """With none ticked: all of a static type's, and none of a discovered one's."""
        ticked = set(self.binding.operations)
        everything = not (ticked or self.kind.discovers)
        chosen = (o for o in operations_of(self.resource) if everything or o.name in ticked)
        return {o.name: o for o in chosen if self.kind.grantable(self.binding, o)}

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> Match:
        if self.kind.needs_credential and not self.binding.credential:
            raise Denied(
                f"{self.resource} has no credential. Add one, and choose it in the binding."
            )
        return self.permit.check(context, tool.operation, arguments)

    def secrets(self) -> Iterable[Any]:
        return [self._secret()]

    async def execute(self, call: Call) -> Output:
        limits = [self.permit.limit]
        for source in outer_limits.values():
            limits += await source(call)
        operation = self.operations[call.tool.operation]
        bound = BoundCall(**vars(call), operation=operation, binding=self.binding, limits=limits)
        return await self.kind.execute(bound, self.resource, self._secret())

    def _secret(self) -> Secret:
        return self.kind.reveal(self.binding.credential) if self.binding.credential else {}


@dataclass(frozen=True)
class Holdings:
    """What a set of bindings grants."""

    grants: dict[int | None, BindingGrant]  # By binding.
    offers: dict[str, Offer]
    conditional: list[tuple[str, BindingGrant, Operation]]  # Those that a type may withhold.

    def offered(self, context: RunContext) -> Mapping[str, Offer]:
        withheld = {
            name
            for name, grant, operation in self.conditional
            if not grant.kind.offered(context, grant.resource, operation)
        }
        if not withheld:
            return self.offers
        return {name: offer for name, offer in self.offers.items() if name not in withheld}


def holdings_of(bindings: Iterable[Binding]) -> Holdings:
    held = Holdings({}, {}, [])
    for binding in bindings:
        try:
            grant = BindingGrant(binding)
            operations = grant.operations.values()
        except Exception:  # Such as a type whose package is gone. It grants nothing.
            logger.exception("The binding %s cannot be read", binding.pk)
            continue
        held.grants[binding.pk] = grant
        resource = binding.resource.name
        for each in operations:
            name = alias(resource, each.name)
            tool = BoundTool(
                name,
                resource,
                each.name,
                each.description,
                each.schema,
                each.read_only,
                repeatable=grant.kind.repeatable,
            )
            earlier = held.offers[name].grants if name in held.offers else ()
            held.offers[name] = Offer(tool, [*earlier, grant])
            if type(grant.kind).offered is not ResourceType.offered:
                held.conditional.append((name, grant, each))
    return held


def effective(bot_id: Any, workspace_id: Any) -> QuerySet[Binding]:
    """A bot's own bindings, and those of its roles and their ancestors."""
    roles = BotRole.lineage.through.objects.filter(from_botrole__bots=bot_id).values("to_botrole")
    return Binding.objects.filter(
        Q(bot=bot_id) | Q(role__in=roles), resource__workspace=workspace_id
    ).select_related("resource", "credential", "role")


def of_bots(bot_ids: Collection[int], workspace_id: int) -> dict[int, Holdings]:
    """The holdings of several bots, in two queries."""
    rows = Binding.objects.filter(
        Q(bot__in=bot_ids) | Q(role__heirs__bots__in=bot_ids), resource__workspace=workspace_id
    ).distinct()
    bindings = {each.pk: each for each in rows.select_related("resource", "credential", "role")}
    held: dict[int, list[Binding]] = {pk: [] for pk in bot_ids}
    for pk, own, heir in rows.values_list("pk", "bot", "role__heirs__bots"):
        if pk in bindings and (own or heir) in held:
            held[own or heir].append(bindings[pk])
    return {pk: holdings_of(each) for pk, each in held.items()}


def _with_facts() -> QuerySet[Binding]:
    ids = Param("bot"), Param("workspace")
    return effective(*ids).annotate(**{key: build(*ids) for key, build in facts.items()})


_current = Select(_with_facts).derive(holdings_of)


def holdings(bot_id: int, workspace_id: int) -> Holdings:
    return _current(bot=bot_id, workspace=workspace_id)


def offers(context: RunContext) -> Mapping[str, Offer]:
    offered = holdings(context.bot.pk, context.workspace_id).offered(context)
    for companion in companions.values():
        if more := companion(context, offered):
            offered = {**offered, **more}
    return offered
