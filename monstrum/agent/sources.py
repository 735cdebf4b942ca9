"""Keeps one source of tools running, and calls its tools."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer
from mcp_types import CONNECTION_CLOSED, ToolListChangedNotification

from monstrum.agent import protocol, results
from monstrum.agent.backoff import Backoff
from monstrum.agent.config import Server
from monstrum.core.text import shorten, storable

START_SECONDS = 120  # A package runner may have to download the server first.
RELIST_SECONDS = 30
MAX_RESULT_CHARACTERS = 300_000  # Fits a frame even if JSON escapes every one.

logger = logging.getLogger("monstrum-agent")


class Source:
    def __init__(self, name: str, server: Server | MCPServer, changed: asyncio.Event) -> None:
        self.name, self.server, self.changed = name, server, changed
        self.secrets = server.secrets() if isinstance(server, Server) else []
        self.offer = protocol.Source(name, problem="It is starting.")
        self.client: Client | None = None
        self.stale = asyncio.Event()

    async def keep_running(self) -> None:
        backoff = Backoff()
        while True:
            try:
                await self._serve()
            except Exception as error:
                problem = self._clean(_explain(error))
                logger.warning("%s is down, and will be started again: %s", self.name, problem)
                self._announce(protocol.Source(self.name, problem=problem))
            await backoff.wait()

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result's text, and whether it is an error. A call is never tried twice."""
        if not (self.client and any(each.name == tool for each in self.offer.tools)):
            return f"Not run. {self.name} does not offer {tool} now.", True
        try:
            result = await self.client.call_tool(tool, arguments)
        except Exception as error:
            self.stale.set()  # Listing its tools shows whether it still runs.
            refused = isinstance(error, MCPError) and error.code != CONNECTION_CLOSED
            verdict = "The call failed" if refused else f"Outcome unknown: {self.name} stopped"
            return self._clean(f"{verdict}: {_explain(error)}"), True
        return self._clean(results.text_of(result)), result.is_error

    async def _serve(self) -> None:
        async with asyncio.timeout(START_SECONDS) as limit, self._open() as client:
            try:
                while True:
                    self.stale.clear()
                    tools = await _list(client)
                    # A busy server may be slow to list, so only its start has a time limit.
                    limit.reschedule(None)
                    self.client = client
                    self._announce(protocol.Source(self.name, tools))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(RELIST_SECONDS):
                            await self.stale.wait()
            finally:
                self.client = None

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[Client]:
        async with AsyncExitStack() as stack:
            server: Any = self.server
            if isinstance(server, MCPServer):
                pass
            elif server.command:
                server = StdioServerParameters(
                    command=server.command,
                    args=[*map(str, server.args)],
                    env={name: str(value) for name, value in server.env.items()},
                    cwd=server.cwd,
                )
            elif server.type == "sse":
                server = sse_client(server.url, headers=server.headers)
            else:
                http = httpx2.AsyncClient(headers=server.headers, timeout=None)
                server = streamable_http_client(
                    server.url, http_client=await stack.enter_async_context(http)
                )
            yield await stack.enter_async_context(
                Client(server, cache=None, validate_tool_results=False, message_handler=self._hear)
            )

    async def _hear(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification | Exception):
            self.stale.set()

    def _announce(self, offer: protocol.Source) -> None:
        if offer != self.offer:
            self.offer = offer
            self.changed.set()

    def _clean(self, text: str) -> str:
        for secret in self.secrets:
            for form in (secret, json.dumps(secret)[1:-1]):
                text = text.replace(form, "[redacted]")
        return storable(shorten(text, MAX_RESULT_CHARACTERS))


async def _list(client: Client) -> list[protocol.Tool]:
    tools, cursor = [], None
    for _ in range(protocol.MAX_TOOLS):
        page = await client.list_tools(cursor=cursor)
        for each in page.tools:
            if not 0 < len(each.name) <= protocol.MAX_NAME:
                logger.warning("The tool %r is left out: its name is too long.", each.name[:50])
                continue
            hint = bool(each.annotations and each.annotations.read_only_hint)
            tools.append(protocol.Tool(each.name, each.description or "", each.input_schema, hint))
        if len(tools) > protocol.MAX_TOOLS:
            break
        if (cursor := page.next_cursor) is None:
            return tools
    raise ValueError(f"It lists more than {protocol.MAX_TOOLS:,} tools or pages.")


def _explain(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error)[:500] or type(error).__name__
