"""The only thing that a sandboxed CLI can reach, and what it takes for its model.

Nothing is forwarded. The CLI's prompt and tools go into the runtime's own request to the model,
and a call comes back here once the Guardian has allowed it. So the CLI cannot spend, choose a
model, or see a key.
"""

import json
import secrets
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import web

from monstrum.providers.messages import ToolCall, ToolSpec
from resources.clis.wires import WIRES, Json, Wire

MAX_REQUEST_BYTES = 32 * 2**20


@dataclass
class Exchange:
    """One prompt to the CLI, and what its requests then revealed."""

    call: ToolCall | None = None
    mark: str = field(default_factory=lambda: f"Go on ({secrets.token_hex(8)}).")
    handed: bool = False
    prompt: str = ""
    tools: list[ToolSpec] = field(default_factory=list)
    result: str | None = None


class Relay:
    def __init__(self, tools: Collection[str]) -> None:
        self.known = tools
        self.exchange = Exchange()

    @asynccontextmanager
    async def listening(self, socket: Path) -> AsyncIterator[None]:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/{path:.*}", self._serve)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.UnixSite(runner, str(socket)).start()
            yield
        finally:
            await runner.cleanup()

    async def _serve(self, request: web.Request) -> web.Response:
        wire = next((each for end, each in WIRES.items() if request.path.endswith(end)), None)
        if wire is None:
            raise web.HTTPNotFound
        try:
            answer = self._answer(wire, await request.json())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise web.HTTPBadRequest from None
        lines = (
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in wire.events(answer, f"msg_{secrets.token_hex(8)}")
        )
        return web.Response(text="".join(lines), content_type="text/event-stream")

    def _answer(self, wire: Wire, body: Json) -> ToolCall | str:
        now, prompt, tools = self.exchange, "\n\n".join(wire.prompt(body)), wire.tools(body)
        # Anything else is a request on the side, such as for a title.
        if now.mark in prompt and any(tool.name in self.known for tool in tools):
            if not now.call:
                if not now.tools:
                    now.prompt, now.tools = prompt.replace(now.mark, "").strip(), tools
            elif not now.handed:
                now.handed = True
                return now.call
            elif now.result is None:
                results = wire.results(body)
                now.result = next((text for of, text in results if now.call.id in of), None)
        return "Done."
