"""Dials the platform, registers the sources' tools, and runs the calls that come."""

import asyncio
import logging
import socket
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version

import aiohttp
import msgspec
from mcp.server.mcpserver import MCPServer
from yarl import URL

from monstrum.agent import protocol
from monstrum.agent.backoff import Backoff
from monstrum.agent.config import Server
from monstrum.agent.sources import Source

logger = logging.getLogger("monstrum-agent")

_ENDINGS = {
    protocol.REVOKED: "The key was revoked. Make a new one on the Agents page.",
    protocol.REPLACED: "Another program connected with this key. Each needs an Agent of its own.",
    protocol.NOT_UNDERSTOOD: "The platform did not understand this program. Use the same version.",
}


class Fatal(Exception):
    """Dialling again would not help."""


class Bridge:
    def __init__(self, url: URL, key: str, servers: Mapping[str, Server | MCPServer]) -> None:
        self.url, self.key = url, key
        self.changed = asyncio.Event()
        self.sources = {name: Source(name, each, self.changed) for name, each in servers.items()}
        self.calls: dict[str, asyncio.Task[None]] = {}

    async def run(self, *, use_proxy: bool) -> None:
        keepers = [asyncio.create_task(each.keep_running()) for each in self.sources.values()]
        backoff, timeout = Backoff(), aiohttp.ClientTimeout(total=20)
        try:
            async with aiohttp.ClientSession(trust_env=use_proxy, timeout=timeout) as http:
                while True:
                    logger.warning("%s Trying again soon.", await self._connect(http))
                    await backoff.wait()
        finally:
            for task in (tasks := [*self.calls.values(), *keepers]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _connect(self, http: aiohttp.ClientSession) -> str:
        """Serve one connection, and say why it ended."""
        try:
            async with http.ws_connect(
                self.url / protocol.PATH,
                headers={"Authorization": f"Bearer {self.key}"},
                heartbeat=20,
                max_msg_size=4 * protocol.MAX_FRAME_BYTES,
            ) as link:
                logger.info("Connected to %s.", self.url)
                await self._serve(link)
                if ending := _ENDINGS.get(link.close_code or 0):
                    raise Fatal(ending)
                return "The connection was lost."
        except aiohttp.WSServerHandshakeError as error:
            if error.status == 403:
                raise Fatal(
                    f"{self.url} refused the key. Check both, on the Agents page."
                ) from None
            return (
                f"{self.url} answered with status {error.status}. Does its proxy pass WebSockets?"
            )
        except (aiohttp.ClientError, OSError) as error:
            return f"{self.url} cannot be reached: {str(error) or 'no answer in time'}."

    async def _serve(self, link: aiohttp.ClientWebSocketResponse) -> None:
        registering = asyncio.create_task(self._register(link))
        try:
            async for message in link:
                if message.type == aiohttp.WSMsgType.TEXT:
                    self._handle(link, message.data)
        finally:
            registering.cancel()

    def _handle(self, link: aiohttp.ClientWebSocketResponse, data: str) -> None:
        try:
            frame = msgspec.json.decode(data, type=protocol.ToAgent)
        except msgspec.DecodeError as error:
            raise Fatal(f"The platform's message was not understood: {error}") from None
        if isinstance(frame, protocol.Registered):
            for note in frame.notes:
                logger.info("%s", note)
        elif isinstance(frame, protocol.Call):
            # It runs to its end even if the connection drops: half a change is the worst outcome.
            self.calls[frame.id] = task = asyncio.create_task(self._run(link, frame))
            task.add_done_callback(lambda _: self.calls.pop(frame.id, None))
        elif frame.id in self.calls:
            self.calls[frame.id].cancel()

    async def _run(self, link: aiohttp.ClientWebSocketResponse, call: protocol.Call) -> None:
        text, is_error = f"Not run. This Agent does not offer {call.source}.", True
        if source := self.sources.get(call.source):
            logger.info("Calling %r of %s.", call.tool, call.source)
            text, is_error = await source.call(call.tool, call.arguments)
        await _send(link, protocol.Result(call.id, text, is_error))

    async def _register(self, link: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            self.changed.clear()
            offers = [source.offer for source in self.sources.values()]
            frame = protocol.Register(socket.gethostname(), version("monstrum"), offers)
            while len(msgspec.json.encode(frame)) > protocol.MAX_FRAME_BYTES:
                largest = max(offers, key=lambda offer: len(msgspec.json.encode(offer)))
                problem = "Its tools do not fit into 2 MB with the others."
                logger.warning("%s is left out. %s", largest.name, problem)
                offers[offers.index(largest)] = protocol.Source(largest.name, problem=problem)
            await _send(link, frame)
            await self.changed.wait()


async def _send(link: aiohttp.ClientWebSocketResponse, frame: protocol.FromAgent) -> None:
    with suppress(aiohttp.ClientError, OSError):  # The reader notices that the connection is gone.
        await link.send_str(protocol.encode(frame))
