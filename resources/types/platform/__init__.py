"""Monstrum's own tools: tickets, plans, questions, the inbox, and what higher apps add."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rest_framework import serializers

from bots.chat.pieces import call_views
from bots.tools import Match, Output, RunContext
from monstrum.core.db import db
from monstrum.core.registry import Registry
from monstrum.core.schema import Schema
from resources.models import Resource
from resources.scopes.base import Proposal, Scope
from resources.tickets import tools as tickets
from resources.types import BoundCall, Operation, ResourceType, Secret
from resources.types.platform import people, plans


@dataclass(frozen=True)
class BuiltIn:
    operation: Operation
    execute: Callable[[BoundCall], Awaitable[Output]]
    vouched: bool = False  # It makes outside text harmless itself, so taint is no reason to ask.


built_in = Registry[BuiltIn]()  # By the operation's name.


def _limit(label: str, default: int) -> serializers.Field:
    return serializers.IntegerField(
        label=label, min_value=1, max_value=100_000, default=default, style={"width": 4}
    )


class Config(Schema):
    tickets_per_hour = _limit("Tickets per requester and hour", 5)
    public_tickets_per_day = _limit("Tickets from strangers per day", 100)
    messages_per_hour = _limit("Inbox messages per bot and hour", 20)


class _Vouching(Scope):
    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        return {}

    def compile(self, scope: dict[str, Any], ask: list[str]) -> None:
        return None

    def check(self, rules: None, proposal: Proposal) -> Match:
        return Match(vouched=built_in[proposal.operation].vouched)


class Platform(ResourceType):
    key = "platform"
    label = "Built-in tools"
    description = "Tickets, plans, questions with choices, inbox messages and memory."
    icon = "toolbox"
    order = 45
    config = Config
    scopes = (_Vouching(),)

    def ready(self) -> None:
        for operation, function in (
            (tickets.SEARCH, tickets.search),
            (tickets.DETAILS, tickets.details),
            (tickets.CREATE, tickets.create),
            (plans.WRITE, plans.write),
            (plans.EDIT, plans.edit),
            (plans.READ, plans.read),
            (people.ASK, people.ask),
            (people.SEND, people.send),
        ):
            built_in.add(operation.name, BuiltIn(operation, partial(db, function)))  # type: ignore[call-arg]
        call_views.add("question", people.choices_view)

    def operations(self, resource: Resource) -> Sequence[Operation]:
        return [each.operation for each in built_in.values()]

    def place(self, resource: Resource) -> str:
        return "This workspace"

    def offered(self, context: RunContext, resource: Resource, operation: Operation) -> bool:
        return operation is not people.ASK or context.source not in people.UNATTENDED

    async def test(self, resource: Resource, secret: Secret) -> str:
        return f"Its {len(built_in)} tools are part of Monstrum and need no connection."

    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        return await built_in[call.operation.name].execute(call)


TYPE = Platform()
