"""To whom a bot may send, and how much."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rest_framework import serializers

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


def _amount(label: str) -> AmountField:
    return AmountField(
        label=label, required=False, allow_blank=True, style={"placeholder": "No limit"}
    )


def _each_once(rules: list[dict[str, str]]) -> None:
    if len({rule["asset"] for rule in rules}) < len(rules):
        raise Invalid("List each asset once.")


class Transfers(Scope):
    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        symbols = [asset.symbol for asset in assets_of(resource.config)]

        class Rule(schema.Schema):
            asset = schema.Choice(["", *symbols], validators=[_named])
            per_call = _amount("Most in one transfer")
            per_day = _amount("Most in 24 hours")

        return {
            "recipients": schema.Lines(
                "0x...",
                child=AddressField(),
                label="Allowed recipients",
                help_text="One address per line. With none, a person approves each transfer.",
            ),
            "limits": serializers.ListSerializer(
                child=Rule(),
                required=False,
                validators=[_each_once],
                label="Amounts",
                help_text="In whole units, such as 0.25. Once there is a row, other assets cannot be sent.",
            ),
        }

    def compile(self, scope: dict[str, Any], ask: list[str]) -> dict[str, Any]:
        return scope

    def check(self, rules: dict[str, Any], proposal: Proposal) -> Match | None:
        if proposal.operation != SEND:
            return None
        recipient, asset, units = wanted(proposal.resource, proposal.arguments)
        allowed = rules.get("recipients")
        if allowed and recipient not in allowed:
            raise Denied(f"{recipient} is not an allowed recipient.")
        limit = Limit(proposal.key, rules)
        ledger.check_amount(proposal.resource, limit, asset.symbol, asset.amount(units))
        if not allowed:
            return Match(ask="There are no recipient rules, so each transfer needs approval.")
        return Match(f"the recipient {recipient}", vouched=True)

    def describe(self, scope: dict[str, Any]) -> str:
        recipients = ", ".join(f"`{each}`" for each in scope.get("recipients", ()))
        said = [
            f"Allowed recipients: {recipients}." if recipients else "Each transfer needs approval."
        ]
        for rule in scope.get("limits", ()):
            spans = (("per_call", "a transfer"), ("per_day", "in 24 hours"))
            most = " and ".join(f"{rule[key]} {span}" for key, span in spans if rule.get(key))
            said.append(f"{rule['asset']}: {f'at most {most}' if most else 'any amount'}.")
        return " ".join(said)

    def narrowest(self, resource: Resource, calls: Sequence[Used]) -> dict[str, Any]:
        """Recipients only: how much money is at risk is for a person to choose."""
        recipients = set()
        for call in calls:
            with suppress(KeyError, TypeError, ValueError):
                recipients.add(checksummed(call.arguments["to"]))
        return {"recipients": sorted(recipients)} if recipients else {}

    def widen(self, resource: Resource, scope: dict[str, Any], call: Used) -> dict[str, Any]:
        return super().widen(resource, scope, call) if scope.get("recipients") else {}


def _named(symbol: str) -> None:
    if not symbol:
        raise Invalid("Choose an asset.")
