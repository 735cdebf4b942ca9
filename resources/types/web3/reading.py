"""The operations that only read the chain."""

import json
import re
from typing import Any

import eth_abi
from eth_abi.exceptions import DecodingError, EncodingError, ParseError
from eth_abi.grammar import TupleType, normalize, parse
from eth_utils import keccak

from bots.tools import Arguments, ToolError
from resources.types.web3.node import Node
from resources.types.web3.values import Asset, checksummed, find_asset

MAX_DECIMALS = 36


def address(text: str) -> str:
    try:
        return checksummed(text)
    except ValueError as error:
        raise ToolError(str(error)) from None


def calldata(function: str, values: list[Any]) -> str:
    """`function` is a signature with types only, such as `balanceOf(address)`."""
    name, bracket, rest = re.sub(r"\s", "", function).partition("(")
    try:
        if not (name.isidentifier() and bracket):
            raise ValueError("it is not a signature")
        kinds = _types(rest.removesuffix(")"))
        encoded = eth_abi.encode(
            [kind.to_type_str() for kind in kinds],
            [_from_json(kind, value) for kind, value in zip(kinds, values, strict=True)],
        )
    except (EncodingError, ParseError, TypeError, ValueError) as error:
        raise ToolError(
            f"The function and its arguments do not fit: {str(error)[:300]}. "
            "Give types only, like balanceOf(address), and one argument for each."
        ) from None
    signature = f"{name}({','.join(kind.to_type_str() for kind in kinds)})"
    return "0x" + (keccak(text=signature)[:4] + encoded).hex()


async def read(node: Node, contract: str, function: str, values: list[Any], returns: str) -> Any:
    data = await node.call(to=contract, data=calldata(function, values))
    if not data:
        raise ToolError(f"{contract} returned nothing. Is it a contract with that function?")
    if not returns:
        return [data]
    try:
        return eth_abi.decode([kind.to_type_str() for kind in _types(returns)], data)
    except (DecodingError, ParseError, OverflowError, ValueError):
        raise ToolError(f"The result is not {returns}. It is 0x{data[:1000].hex()}") from None


async def decimals_of(node: Node, token: str) -> int:
    (decimals,) = await read(node, token, "decimals()", [], "uint8")
    if decimals > MAX_DECIMALS:
        raise ToolError(f"{token} reports {decimals} decimal places, which is too many.")
    return decimals


async def check_token(node: Node, token: Asset) -> None:
    if (found := await decimals_of(node, token.address)) != token.decimals:
        raise ToolError(
            f"{token.symbol} has {found} decimal places, but the resource says {token.decimals}."
        )


async def balance(node: Node, config: dict[str, Any], owner: str, token: str | None) -> str:
    asset = find_asset(config, token)
    if asset and not asset.address:
        units = await node.number("eth_getBalance", owner, "latest")
    else:
        contract = asset.address if asset else address(token or "")
        name = asset.symbol if asset else f"of the token {contract}"
        asset = Asset(name, await decimals_of(node, contract))
        (units,) = await read(node, contract, "balanceOf(address)", [owner], "uint256")
    return f"{owner} holds {asset.amount(units)} {asset.symbol}."


async def transaction(node: Node, config: dict[str, Any], digest: str) -> str:
    if not (found := await node.ask("eth_getTransactionByHash", digest)):
        raise ToolError("The node does not know this transaction.")
    coin = Asset(config["symbol"])
    facts = {
        "status": "pending",
        "from": found["from"],
        "to": found.get("to"),
        "value": f"{coin.amount(int(found['value'], 16))} {coin.symbol}",
        "nonce": int(found["nonce"], 16),
        "input": found["input"][:2000],
    }
    if receipt := await node.ask("eth_getTransactionReceipt", digest):
        fee = int(receipt["gasUsed"], 16) * int(receipt.get("effectiveGasPrice") or "0", 16)
        facts |= {
            "status": {"0x1": "confirmed", "0x0": "failed"}.get(receipt.get("status"), "mined"),
            "block": int(receipt["blockNumber"], 16),
            "fee": f"{coin.amount(fee)} {coin.symbol}",
            "logs": [{k: log[k] for k in ("address", "topics", "data")} for log in receipt["logs"]],
        }
    return json.dumps(facts, indent=1)


async def contract(node: Node, arguments: Arguments) -> str:
    values = await read(
        node,
        address(arguments["address"]),
        arguments["function"],
        arguments.get("arguments", []),
        ",".join(arguments.get("returns", ())),
    )
    return json.dumps(_to_json(values), ensure_ascii=False)


def _types(listed: str) -> tuple[Any, ...]:
    return parse(normalize(f"({listed})")).components if listed else ()


def _from_json(kind: Any, value: Any) -> Any:
    """JSON has no bytes and no large integers, so these come as text."""
    if kind.is_array:
        return [_from_json(kind.item_type, item) for item in _list(value)]
    if isinstance(kind, TupleType):
        return [_from_json(k, item) for k, item in zip(kind.components, _list(value), strict=True)]
    if isinstance(value, str):
        if kind.base in ("int", "uint"):
            return int(value, 0)
        if kind.base == "bytes":
            return bytes.fromhex(value.removeprefix("0x"))
        if kind.base == "bool":
            return {"true": True, "false": False}.get(value.lower(), value)
    return value


def _list(value: Any) -> list[Any]:
    items = json.loads(value) if isinstance(value, str) else value
    if not isinstance(items, list):
        raise ValueError("an array or a tuple is given as a list")
    return items


def _to_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    if isinstance(value, bytes):
        return f"0x{value.hex()}"
    return value if isinstance(value, bool) else str(value)
