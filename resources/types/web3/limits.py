"""To whom a bot may send, and how much."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.http import QueryDict
from rest_framework import serializers
from rest_framework.utils.html import parse_html_list

from bots.tools import Arguments, Denied, Match
from monstrum.core import schema
from monstrum.core.errors import Invalid
from resources.models import Resource
from resources.scopes.base import Proposal, Scope, Used
from resources.types import Limit
from resources.types.web3 import ledger
from resources.types.web3.values import (
    AddressField,
    AmountField,
    Asset,
    assets_of,
    checksummed,
    find_asset,
)

SEND = "transfer.send"


def wanted(resource: Resource, arguments: Arguments) -> tuple[str, Asset, int]:
    """The recipient, the asset and its smallest units. Raises `Denied`."""
    try:
        recipient = checksummed(arguments["to"])
    except ValueError as error:
        raise Denied(str(error)) from None
    if not int(recipient, 16):
        raise Denied("What is sent to the zero address is lost.")
    if not (asset := find_asset(resource.config, arguments.get("token"))):
        known = ", ".join(each.symbol for each in assets_of(resource.config))
        raise Denied(f"{resource} can send only {known}.")
    return recipient, asset, asset.units(arguments["amount"])


class Recipients(Scope):
    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        return {
            "recipients": schema.Lines(
                "0x...",
                child=AddressField(),
                label="Allowed recipients",
                help_text="One address per line. With none, a person approves each transfer.",
            )
        }

    def compile(self, scope: dict[str, Any], ask: list[str]) -> set[str]:
        return set(scope.get("recipients", ()))

    def check(self, rules: set[str], proposal: Proposal) -> Match | None:
        if proposal.operation != SEND:
            return None
        recipient, _, _ = wanted(proposal.resource, proposal.arguments)
        if not rules:
            return Match(ask="There are no recipient rules, so each transfer needs approval.")
        if recipient not in rules:
            raise Denied(f"{recipient} is not an allowed recipient.")
        return Match(f"the recipient {recipient}", vouched=True)

    def describe(self, scope: dict[str, Any]) -> str:
        listed = ", ".join(f"`{each}`" for each in scope.get("recipients", ()))
        return f"Allowed recipients: {listed}." if listed else "Each transfer needs approval."

    def narrowest(self, resource: Resource, calls: Sequence[Used]) -> dict[str, Any]:
        recipients = set()
        for call in calls:
            with suppress(KeyError, TypeError, ValueError):
                recipients.add(checksummed(call.arguments["to"]))
        return {"recipients": sorted(recipients)} if recipients else {}


def _amount(label: str) -> AmountField:
    return AmountField(
        label=label, required=False, allow_blank=True, style={"placeholder": "No limit"}
    )


class _Table(serializers.ListSerializer):
    def from_form(self, posted: QueryDict, name: str) -> list[dict[str, str]]:
        """An amount without its asset is an error. Dropping that row would lift the limit."""
        rows = parse_html_list(posted, prefix=name) or []
        cells = ({key.lstrip("."): row[key].strip() for key in row} for row in rows)
        return [row for row in cells if any(row.values())]

    def validate(self, attrs: list[dict[str, str]]) -> list[dict[str, str]]:
        assets = {rule["asset"] for rule in attrs}
        if "" in assets or len(assets) < len(attrs):
            raise Invalid("Choose an asset in each row, and each asset once.")
        return attrs


class Amounts(Scope):
    """It proposes no rules of its own: how much money is at risk is for a person to choose."""

    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        class Rule(schema.Schema):
            asset = schema.Choice(["", *(each.symbol for each in assets_of(resource.config))])
            per_call = _amount("Most in one transfer")
            per_day = _amount("Most in 24 hours")

        text = "In whole units, such as 0.25. Once there is a row, other assets cannot be sent."
        return {"limits": _Table(child=Rule(), required=False, label="Amounts", help_text=text)}

    def compile(self, scope: dict[str, Any], ask: list[str]) -> dict[str, Any]:
        return scope

    def check(self, rules: dict[str, Any], proposal: Proposal) -> Match | None:
        """The executor checks again as it reserves the amount, which is what holds under races."""
        if proposal.operation == SEND:
            _, asset, units = wanted(proposal.resource, proposal.arguments)
            limit = Limit(proposal.key, rules)
            ledger.check_amount(proposal.resource, limit, asset.symbol, asset.amount(units))
        return None

    def describe(self, scope: dict[str, Any]) -> str:
        said, spans = [], (("per_call", "a transfer"), ("per_day", "in 24 hours"))
        for rule in scope.get("limits", ()):
            most = " and ".join(f"{rule[key]} {span}" for key, span in spans if rule.get(key))
            said.append(f"{rule['asset']}: {f'at most {most}' if most else 'any amount'}.")
        return " ".join(said)
