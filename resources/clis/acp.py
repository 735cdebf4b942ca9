"""The client's side of the Agent Client Protocol: JSON-RPC over a program's standard streams."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

Json = dict[str, Any]
_NO_SUCH_METHOD = -32601
_LAST_WORDS_BYTES = 1000


class Broken(Exception):
    """The program has ended, refused, or left the protocol."""


class Client:
    """Makes one request at a time. It offers the program no files and no terminal."""

    def __init__(
        self,
        process: asyncio.subprocess.Process,
        on_update: Callable[[Json], None],
        permits: Callable[[], bool],
    ) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.input, self.output = process.stdin, process.stdout
        self.on_update, self.permits = on_update, permits
        self.session = ""
        self._ids = count(1)
        self._last_words = asyncio.create_task(_tail(process.stderr))

    async def open(self, folder: str) -> None:
        await self._request("initialize", protocolVersion=1, clientCapabilities={})
        opened = await self._request("session/new", cwd=folder, mcpServers=[])
        self.session = opened.get("sessionId", "")

    async def prompt(self, text: str) -> None:
        blocks = [{"type": "text", "text": text}]
        await self._request("session/prompt", sessionId=self.session, prompt=blocks)

    async def _request(self, method: str, **params: Any) -> Json:
        number = next(self._ids)
        try:
            await self._send(id=number, method=method, params=params)
            while line := await self.output.readline():
                if not line.startswith(b"{"):  # Some print notices.
                    continue
                message = json.loads(line)
                if "method" in message:
                    await self._serve(message)
                elif message.get("id") == number:
                    if "error" in message:
                        raise Broken(f"It refused {method}: {str(message['error'])[:400]}")
                    return dict(message["result"])
        except ConnectionError:
            pass
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Broken("It sent something that is not the Agent Client Protocol.") from None
        said = ""
        with suppress(TimeoutError):
            said = await asyncio.wait_for(asyncio.shield(self._last_words), 2)
        raise Broken(f"It ended. {said}".strip())

    async def _serve(self, message: Json) -> None:
        if message["method"] == "session/update":
            self.on_update(message["params"]["update"])
        elif message["method"] == "session/request_permission":
            wanted = "allow_once" if self.permits() else "reject_once"
            chosen = (
                {"outcome": "selected", "optionId": option["optionId"]}
                for option in message["params"]["options"]
                if option["kind"] == wanted
            )
            outcome = next(chosen, {"outcome": "cancelled"})
            await self._send(id=message["id"], result={"outcome": outcome})
        elif "id" in message:
            error = {"code": _NO_SUCH_METHOD, "message": "Method not found"}
            await self._send(id=message["id"], error=error)

    async def _send(self, **message: Any) -> None:
        self.input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        await self.input.drain()


async def _tail(stream: asyncio.StreamReader) -> str:
    kept = b""
    while chunk := await stream.read(2**16):
        kept = (kept + chunk)[-_LAST_WORDS_BYTES:]
    return kept.decode(errors="replace").strip()
