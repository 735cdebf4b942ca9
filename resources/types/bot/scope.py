"""The scope of a Bot resource: whether the call may be made, and what the callee may then use."""

from typing import Any

from rest_framework import serializers

from bots.access import can_use
from bots.tools import Denied, Match
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from resources.editing import Editor
from resources.models import Resource
from resources.schemas import entry_values
from resources.scopes.base import Proposal, Scope
from resources.types.bot import chain, editor, running

MAX_ENTRIES = 200


class _DelegateField(serializers.Field):
    def __init__(self, resource: Resource) -> None:
        super().__init__(required=False, allow_null=True, label="Delegate scope")
        self.resource = resource

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, str) and data.strip().lower() == chain.ALL:
            return chain.ALL
        if not isinstance(data, list) or len(data) > MAX_ENTRIES:
            raise Invalid(f"Write `all`, or list up to {MAX_ENTRIES} resources with their limits.")
        entries = []
        for index, item in enumerate(data):
            with at(index):
                entries.append(entry_values(self.context["actor"], item))
        return entries

    def editor(self, actor: Actor, value: Any) -> Editor:
        return editor.for_scope(actor, self.resource, value)


class Delegation(Scope):
    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        return {"delegate": _DelegateField(resource)}

    def compile(self, scope: dict[str, Any], ask: list[str]) -> None:
        return None

    def check(self, rules: None, proposal: Proposal) -> Match:
        context = proposal.context
        links, callee = chain.links_of(context.origin), chain.callee_of(proposal.resource)
        if callee is None:
            raise Denied(f"The bot behind {proposal.resource} has been deleted.")
        if callee.pk in {
            context.bot.pk,
            *(link[key] for link in links for key in ("bot", "callee")),
        }:
            raise Denied(f"{callee} is already working on this request, so that would be a cycle.")
        if len(links) >= chain.MAX_DEPTH:
            raise Denied(f"Work can be delegated {chain.MAX_DEPTH} levels deep at most.")
        sender = running.first_sender(context, "")
        if sender is None or not can_use(sender, callee):
            raise Denied(f"{callee} is not open to whoever started this request.")
        return Match(vouched=True)

    def describe(self, scope: dict[str, Any]) -> str:
        entries = scope.get("delegate")
        if entries == chain.ALL:
            return "It may use all of its own tools."
        if not entries:
            return "It may use no tools."
        names = dict.fromkeys(entry["resource"] for entry in entries)
        return f"It may use its own tools on: {', '.join(names)}."
