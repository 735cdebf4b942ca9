"""Signs and sends a transfer. The private key is used here, and goes nowhere."""

import asyncio
from contextlib import suppress
from typing import Any

from bots.tools import Denied, Output, ToolError
from monstrum.core.db import db
from resources.models import Resource
from resources.types import BoundCall, Secret
from resources.types.web3 import ledger, reading
from resources.types.web3.accounts import Account
from resources.types.web3.limits import wanted
from resources.types.web3.node import Node, NodeError
from resources.types.web3.values import Asset
from resources.wallets.models import Transfer

RECEIPT_SECONDS = 20
_PLAIN_GAS = 21_000

State = Transfer.State
_OUTCOMES = {
    State.CONFIRMED: "Confirmed: {what}",
    State.SENT: "Sent, and not yet in a block: {what} Do not send it again.",
    State.FAILED: "The transaction failed on the chain, and only its fee was paid: {what}",
    State.UNKNOWN: "Outcome unknown: the node did not confirm that it has {what} "
    "Look the transaction up before you send again.",
}


def own_address(secret: Secret) -> str:
    if not secret.get("private_key"):
        raise ToolError("The resource has no private key, so it has no account of its own.")
    return Account.from_key(secret["private_key"]).address


async def transfer(call: BoundCall, resource: Resource, secret: Secret, node: Node) -> Output:
    loop = asyncio.get_running_loop()
    deadline = loop.time() + resource.timeout_seconds - 2
    sender = own_address(secret)
    recipient, asset, units = wanted(resource, call.arguments)
    draft = await _draft(node, sender, recipient, asset, units)
    price = draft.get("maxFeePerGas") or draft.get("gasPrice", 0)
    row = Transfer(
        id=call.id,
        resource=resource,
        bot_name=call.context.bot.name,
        limit_keys=[limit.key for limit in call.limits],
        recipient=recipient,
        asset=asset.symbol,
        amount=asset.amount(units),
        max_fee=Asset("").amount(draft["gas"] * price),
    )
    async with ledger.turn(node.chain_id, sender, call.id) as row.wallet:
        pending = await node.number("eth_getTransactionCount", sender, "pending")
        row.nonce = max(pending, await db(ledger.lowest_nonce, row.wallet))
        signed = await asyncio.to_thread(
            Account.sign_transaction, {**draft, "nonce": row.nonce}, secret["private_key"]
        )
        row.hash = signed.hash.to_0x_hex()
        try:
            await db(ledger.reserve, row, call.limits)
        except Denied as denial:
            raise ToolError(f"Denied: {denial}") from None
        await _broadcast(node, row, signed.raw_transaction.to_0x_hex())
    with suppress(TimeoutError, ToolError):
        async with asyncio.timeout_at(min(deadline, loop.time() + RECEIPT_SECONDS)):
            await _await_receipt(node, row)
    what = f"{row.amount} {row.asset} to {recipient}, transaction {row.hash}."
    return Output(
        _OUTCOMES[State(row.state)].format(what=what),
        is_error=row.state in (State.FAILED, State.UNKNOWN),
        data={"transaction": row.hash, "nonce": row.nonce, "from": sender},
    )


async def _draft(
    node: Node, sender: str, recipient: str, asset: Asset, units: int
) -> dict[str, Any]:
    """The transaction, but for its nonce."""
    to, value, data = recipient, units, "0x"
    if asset.address:
        await reading.check_token(node, asset)
        to, value = asset.address, 0
        data = reading.calldata("transfer(address,uint256)", [recipient, units])
    trial = {"from": sender, "to": to, "value": hex(value), "data": data}
    # A token may report a failure by returning false, and some return nothing on success.
    if asset.address and (result := await node.call(**trial)) and not any(result):
        raise ToolError(f"{asset.symbol} refuses this transfer. Is the balance high enough?")
    gas = await node.number("eth_estimateGas", trial)
    price = await node.number("eth_gasPrice")
    block = await node.ask("eth_getBlockByNumber", "latest", False)
    fees = {"gasPrice": price}
    if block.get("baseFeePerGas") is not None:
        base = int(block["baseFeePerGas"], 16)
        tip = await node.number("eth_maxPriorityFeePerGas")
        fees = {"maxFeePerGas": 2 * base + tip, "maxPriorityFeePerGas": tip}
    gas = gas if gas == _PLAIN_GAS else gas * 6 // 5  # A contract's cost can change meanwhile.
    return {"chainId": node.chain_id, "to": to, "value": value, "data": data, "gas": gas, **fees}


async def _broadcast(node: Node, row: Transfer, raw: str) -> None:
    """Once only. If no answer comes, the row stays unknown, and goes on counting."""
    refusal = None
    with suppress(ToolError):
        try:
            await node.ask("eth_sendRawTransaction", raw)
        except NodeError as error:
            # A proxy that tried twice reports "already known" for a transaction that went through.
            known = await node.ask("eth_getTransactionByHash", row.hash)
            refusal = None if known or "already known" in str(error) else error
        await db(ledger.mark, row, State.REJECTED if refusal else State.SENT)
    if refusal:
        raise ToolError(f"Nothing was sent. {refusal}")


async def _await_receipt(node: Node, row: Transfer) -> None:
    while not (receipt := await node.ask("eth_getTransactionReceipt", row.hash)):  # noqa: ASYNC110
        await asyncio.sleep(1)
    await db(ledger.mark, row, State.FAILED if receipt["status"] == "0x0" else State.CONFIRMED)
