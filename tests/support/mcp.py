"""An MCP server built with the official SDK, on loopback."""

import asyncio
import socket
import threading

import pytest

from tests.support.cast import apply
from tests.support.helpers import eventually

API_KEY = "tracker-key-0123456789"


class McpServer:
    """Serves an SDK server in a thread. With `key`, it refuses any other bearer token."""

    def __init__(self, server, key=None, **options):
        import uvicorn

        self.server, self.key, self.methods = server, key, []
        self.app = server.streamable_http_app(**options)
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        config = uvicorn.Config(
            self._guarded,
            interface="asgi3",
            log_config=None,
            ws="none",
            timeout_graceful_shutdown=1,
        )
        self.uvicorn = uvicorn.Server(config)
        threading.Thread(target=self.uvicorn.run, args=([listener],), daemon=True).start()
        eventually(lambda: self.uvicorn.started)

    async def _guarded(self, scope, receive, send):
        headers = dict(scope.get("headers", ()))
        self.methods.append(headers.get(b"mcp-method", b"").decode())
        if (
            self.key
            and scope["type"] == "http"
            and headers.get(b"authorization") != f"Bearer {self.key}".encode()
        ):
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await self.app(scope, receive, send)

    def resource(self, name="tracker", **fields):
        """Its manifest entry."""
        credentials = [{"name": "key", "secret": {"api_key": self.key}}] if self.key else []
        return {
            "name": name,
            "type": "mcp",
            "config": {"url": self.url},
            "credentials": credentials,
            **fields,
        }

    def close(self):
        self.uvicorn.should_exit = True


@pytest.fixture
def tracker_server():
    """Tools: search(query), create_issue(project, title), wait(seconds). `calls` lists what ran."""
    from mcp.server.mcpserver import MCPServer

    server, calls = MCPServer("tracker", log_level="CRITICAL"), []

    @server.tool()
    async def search(query: str) -> str:
        """Find issues."""
        calls.append(("search", query))
        return f"found {query}"

    @server.tool()
    async def create_issue(project: str = "SECRET", title: str = "") -> str:
        """Open an issue."""
        calls.append(("create_issue", project))
        return f"created {project}-1"

    @server.tool()
    async def wait(seconds: float) -> str:
        """Take some time."""
        calls.append(("wait", seconds))
        await asyncio.sleep(seconds)
        calls.append(("waited", seconds))
        return "waited"

    running = McpServer(server, API_KEY)
    running.calls = calls
    yield running
    running.close()


@pytest.fixture
def tracker(tracker_server):
    """The server as the resource `tracker`, with `search` marked read-only."""
    apply({"resources": [tracker_server.resource(read_only_tools=["search"])]})
    return tracker_server
