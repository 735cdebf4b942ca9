"""Speaks MCP for one request, in whichever revision the client uses, through the official SDK."""

import asyncio
from importlib.metadata import version
from itertools import count
from typing import Any

import mcp_types as types
from mcp.server.lowlevel.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from bots.mcp import calls
from bots.models import Bot
from monstrum.core import asgi
from monstrum.core.db import db

PROGRESS_SECONDS = 1
_VERSION = version("monstrum")


async def answer(
    caller: calls.Caller, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send
) -> None:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        granted = [
            types.Tool(
                name=tool.name,
                description=tool.description or tool.operation,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
            )
            for tool in await db(caller.tools)
        ]
        return types.ListToolsResult(tools=[_ask(caller.bot), *granted])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        ticking = asyncio.create_task(_show_progress(context))
        try:
            output = await calls.call(caller, params.name, params.arguments or {})
        finally:
            ticking.cancel()
        return types.CallToolResult(
            content=[types.TextContent(text=output.text)],
            is_error=output.is_error,
            _meta={"monstrum/task": output.data} if output.data else None,
        )

    server = Server(
        "monstrum",
        version=_VERSION,
        title=caller.bot.name,
        instructions=caller.bot.description or None,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    manager = StreamableHTTPSessionManager(server, stateless=True)
    async with manager.run():
        await manager.handle_request(scope, receive, send)  # type: ignore[arg-type]


def _ask(bot: Bot) -> types.Tool:
    return types.Tool(
        name=calls.ASK,
        description=f"Give the bot {bot.name} a task, and get its answer. {bot.description}".strip(),
        input_schema={
            "type": "object",
            "properties": {
                "instruction": {
                    "type": "string",
                    "description": "All that it needs to know: each task starts afresh.",
                }
            },
            "required": ["instruction"],
            "additionalProperties": False,
        },
    )


async def _show_progress(context: Any) -> None:
    """For clients that asked: some give up on a call that has been silent for a minute."""
    for step in count(1):
        await asyncio.sleep(PROGRESS_SECONDS)
        await context.session.report_progress(step, message="Working")
