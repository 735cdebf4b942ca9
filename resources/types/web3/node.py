"""An EVM node's JSON-RPC interface, over the one outbound client."""

from typing import Any

import msgspec
from yarl import URL

from bots.tools import ToolError
from monstrum.core import outbound
from resources.types import Secret


class NodeError(ToolError):
    """The node understood the request and refused it."""


class _Error(msgspec.Struct):
    message: str = ""


class _Answer(msgspec.Struct):
    jsonrpc: str
    result: Any = None
    error: _Error | None = None


class Node:
    def __init__(self, config: dict[str, Any], secret: Secret) -> None:
        self.url, self.chain_id = URL(config["rpc_url"]), config["chain_id"]
        if key := secret.get("rpc_key"):
            self.url = (self.url / key.strip("/")).with_query(self.url.query)

    async def ask(self, method: str, *params: Any) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        try:
            reply = await outbound.fetch(
                "POST", self.url, reach=outbound.TYPED_BY_ADMINISTRATOR, json=request, timeout=20
            )
            answer = msgspec.json.decode(reply.body, type=_Answer)
        except outbound.OutboundError as error:
            raise ToolError(str(error)) from None
        except msgspec.DecodeError:
            raise ToolError(
                f"The node's answer (status {reply.status}) is not JSON-RPC. Check its URL and key."
            ) from None
        if answer.error:
            raise NodeError(f"The node refused {method}: {answer.error.message[:500]}")
        return answer.result

    async def number(self, method: str, *params: Any) -> int:
        try:
            return int(await self.ask(method, *params), 16)
        except (TypeError, ValueError):
            raise ToolError(f"The node's answer to {method} is not a number.") from None

    async def check_chain(self) -> None:
        if (found := await self.number("eth_chainId")) != self.chain_id:
            raise ToolError(f"The node is on chain {found}, but the resource says {self.chain_id}.")

    async def call(self, **transaction: str) -> bytes:
        """Run a transaction on the node alone. It changes nothing."""
        return bytes.fromhex((await self.ask("eth_call", transaction, "latest"))[2:])
