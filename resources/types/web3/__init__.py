"""Web3: an account on an EVM chain."""

import asyncio
import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from rest_framework import serializers

from bots.tools import Output
from monstrum.core import schema
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from resources.models import Binding, Resource
from resources.types import BoundCall, Operation, ResourceType, Secret, arguments
from resources.types.web3.limits import SEND, Amounts, Recipients
from resources.types.web3.node import Node
from resources.types.web3.values import ADDRESS, AMOUNT, AddressField, AmountField, assets_of

_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


def _symbol(**options: Any) -> serializers.Field:
    message = "Use up to 20 letters, digits, dots and dashes."
    return serializers.RegexField(
        r"^[\w.-]{1,20}\Z", error_messages={"invalid": message}, **options
    )


class Token(schema.Schema):
    address = AddressField(label="Contract address", style={"placeholder": "0x..."})
    symbol = _symbol(style={"placeholder": "USDC"})
    decimals = serializers.IntegerField(min_value=0, max_value=36, style={"placeholder": "6"})


class Config(schema.Schema):
    rpc_url = schema.Address(
        label="URL of the node", max_length=2000, style={"placeholder": "https://node.example/v3"}
    )
    chain_id = serializers.IntegerField(
        label="Chain ID", min_value=1, max_value=2**53, style={"placeholder": "1", "width": 4}
    )
    symbol = _symbol(label="Symbol of its coin", default="ETH", style={"width": 4})
    max_fees_per_day = AmountField(
        label="Most for fees in 24 hours", default="0.1", style={"width": 4}
    )
    tokens = Token(many=True, default=list, label="ERC-20 tokens that can be sent")

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        assets = assets_of(attrs)
        # A second name for one token would have a second daily limit.
        for names in ({a.symbol.casefold() for a in assets}, {a.address for a in assets}):
            if len(names) < len(assets):
                raise Invalid({"tokens": "Each token needs a symbol and an address of its own."})
        return attrs


class Credential(schema.Schema):
    private_key = schema.Secret(help_text="64 hexadecimal digits. Without it, bots can only read.")
    rpc_key = schema.Secret(
        label="Key of the node",
        help_text="Added to the end of the URL's path, as hosted nodes expect.",
    )

    def validate_private_key(self, text: str) -> str:
        digits = text.lower().removeprefix("0x")
        if text and not (
            re.fullmatch("[0-9a-f]{64}", digits) and 0 < int(digits, 16) < _CURVE_ORDER
        ):
            raise Invalid("A private key is 64 hexadecimal digits. A seed phrase is not accepted.")
        return digits


class Web3(ResourceType):
    key = "web3"
    label = "Web3"
    description = "Read an EVM chain, and send coins or tokens to listed recipients within limits."
    icon = "wallet"
    order = 60
    config = Config
    credential = Credential
    destination = ("rpc_url", "chain_id")
    scopes = (Recipients(), Amounts())
    rationed = (SEND,)
    panel = "resources/web3/_panel.html"

    def operations(self, resource: Resource) -> Sequence[Operation]:
        coin, *tokens = (asset.symbol for asset in assets_of(resource.config))
        address = {"type": "string", "pattern": ADDRESS}
        owner = {**address, "description": "Leave out for the resource's own account."}
        known = f" or one of: {', '.join(tokens)}" if tokens else ""
        text = {"type": "string", "maxLength": 500}
        reads = {
            "balance.get": (f"The {coin} balance of an account.", arguments([], address=owner)),
            "token.balance": (
                "An account's balance of an ERC-20 token.",
                arguments(
                    ["token"],
                    token={**text, "minLength": 1, "description": f"A contract address{known}."},
                    address=owner,
                ),
            ),
            "transaction.get": (
                "Look up a transaction and its status.",
                arguments(["hash"], hash={"type": "string", "pattern": "^0x[0-9a-fA-F]{64}$"}),
            ),
            "contract.read": (
                "Call a contract's function without a transaction. Nothing changes.",
                arguments(
                    ["address", "function"],
                    address=address,
                    function={**text, "description": "Types only, like balanceOf(address)."},
                    arguments={
                        "type": "array",
                        "items": {"type": ["string", "integer", "boolean", "array"], "items": {}},
                        "description": "Large numbers and bytes go as text.",
                    },
                    returns={"type": "array", "items": text, "description": 'Like ["uint256"].'},
                ),
            ),
        }
        send = arguments(
            ["to", "amount"],
            to=address,
            amount={
                "type": "string",
                "pattern": AMOUNT,
                "description": 'Whole units, like "0.25".',
            },
            token={**text, "description": f"{coin}, the default{known}."},
        )
        return [
            *(Operation(name, *rest, read_only=True) for name, rest in reads.items()),
            Operation(SEND, "Send from the resource's own account. It cannot be undone.", send),
        ]

    def place(self, resource: Resource) -> str:
        return "chain {chain_id} ({symbol})".format(**resource.config)

    def warning(self, actor: Actor, binding: Binding) -> str:
        rules = binding.scope.get("limits") or [{}]
        unasked = binding.scope.get("recipients") and SEND not in binding.ask
        if unasked and binding.approval != "always" and not all(r.get("per_day") for r in rules):
            return (
                f"With no daily limit, all that {binding.resource} holds can go to the recipients."
            )
        return ""

    async def test(self, resource: Resource, secret: Secret) -> str:
        node = await _connect(resource, secret)
        from resources.types.web3 import reading, sending

        for token in assets_of(resource.config)[1:]:
            await reading.check_token(node, token)
        account = "There is no private key, so bots can only read."
        if secret.get("private_key"):
            account = await reading.balance(
                node, resource.config, sending.own_address(secret), None
            )
        return f"Connected to chain {node.chain_id}. {account}"

    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        node, given = await _connect(resource, secret), call.arguments
        from resources.types.web3 import reading, sending

        match call.operation.name:
            case "transfer.send":
                return await sending.transfer(call, resource, secret, node)
            case "transaction.get":
                return Output(await reading.transaction(node, resource.config, given["hash"]))
            case "contract.read":
                return Output(await reading.contract(node, given))
        owner = reading.address(given.get("address") or sending.own_address(secret))
        return Output(await reading.balance(node, resource.config, owner, given.get("token")))


async def _connect(resource: Resource, secret: Secret) -> Node:
    # The signing library takes a second to import, which the event loop cannot spare.
    await asyncio.to_thread(import_module, "resources.types.web3.sending")
    node = Node(resource.config, secret)
    await node.check_chain()
    return node


TYPE = Web3()
