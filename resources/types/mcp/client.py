"""Talks to MCP servers through the official SDK, keeping one session per resource and credential."""

import asyncio
import hashlib
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError

from bots.tools import Call, Output, ToolError
from monstrum.agent.results import text_of
from monstrum.core import loop
from resources.models import Resource
from resources.types import Operation, Secret
from resources.types.mcp.tokens import Bearer
from resources.types.mcp.transport import Transport

MAX_TOOLS = 2000
IDLE_SECONDS = 300


@asynccontextmanager
async def _open(url: str, transport: Transport) -> AsyncIterator[Client]:
    http = httpx2.AsyncClient(transport=transport, timeout=None, trust_env=False)
    streams = streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
    try:
        async with http, Client(streams, cache=None, validate_tool_results=False) as client:
            yield client
    except Exception as error:
        raise _explain(error, transport) from None


def _explain(error: BaseException, transport: Transport) -> ToolError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ToolError):
        return error
    said = f"The MCP request failed: {str(error)[:500].rstrip('.')}. Check that the URL is its MCP endpoint."
    return ToolError(transport.bearer.scrub(transport.problem or said))


async def _list(client: Client) -> list[Any]:
    tools: list[Any] = []
    cursor = None
    for _ in range(MAX_TOOLS):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MAX_TOOLS:
            break
        if (cursor := page.next_cursor) is None:  # An empty string is a valid cursor.
            return tools
    raise ToolError(f"The server lists more than {MAX_TOOLS:,} tools or pages.")


async def discover(resource: Resource, secret: Secret) -> list[Operation]:
    async with _open(resource.config["url"], Transport(Bearer(resource, secret))) as client:
        return [
            Operation(
                t.name,
                t.description or "",
                t.input_schema,
                bool(t.annotations and t.annotations.read_only_hint),
            )
            for t in await _list(client)
        ]


class _Session:
    """The SDK must enter and leave a client in one task, so each session has a task of its own."""

    def __init__(self, key: object, url: str, bearer: Bearer) -> None:
        self.transport = Transport(bearer)
        self.client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.calls = 0
        self.used = True
        self.key = key
        loop.start(self._hold(url))

    def retire(self) -> None:
        if _sessions.get(self.key) is self:
            del _sessions[self.key]

    async def _hold(self, url: str) -> None:
        try:
            async with asyncio.timeout(60) as opening, _open(url, self.transport) as client:
                await _list(client)  # Tells the SDK which arguments to mirror into headers.
                opening.reschedule(None)
                self.client.set_result(client)
                while self.used or self.calls:
                    self.used = False
                    await asyncio.sleep(IDLE_SECONDS)
                self.retire()
        except (ToolError, TimeoutError) as error:
            with suppress(asyncio.InvalidStateError):
                self.client.set_exception(ToolError(str(error) or "The server did not answer."))
        finally:
            self.retire()
            self.client.cancel()


_sessions: dict[object, _Session] = {}


async def call(resource: Resource, secret: Secret, call: Call) -> Output:
    url = resource.config["url"]
    bearer = Bearer(resource, secret)
    key = (resource.pk, url, bearer.token, hashlib.sha256(json.dumps(secret).encode()).digest())
    for renewed in (False, True):
        session = _sessions.get(key) or _sessions.setdefault(key, _Session(key, url, bearer))
        session.calls, session.used = session.calls + 1, True
        try:
            client = await asyncio.shield(session.client)
            result = await client.call_tool(call.tool.operation, call.arguments)
            return Output(session.transport.bearer.scrub(text_of(result)), result.is_error)
        except Exception as error:
            # A server that has forgotten the session has not run the call, so it is safe to repeat.
            forgotten = isinstance(error, SessionNotFoundError)
            if forgotten or not isinstance(error, MCPError):
                session.retire()
            if renewed or not forgotten:
                raise _explain(error, session.transport) from None
        finally:
            session.calls -= 1
    raise AssertionError
