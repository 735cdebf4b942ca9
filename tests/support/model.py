"""A scripted model that speaks Chat Completions over loopback.

`model.script(...)` queues one answer per request. An answer is a text, a `call(...)`, a list of
calls, `Chunks`, `Status`, `Held`, or a function of the request body that returns one of these.
When the queue is empty, `model.default` answers. `model.requests` holds what was sent.
"""

import asyncio
import json
import re
import threading
import uuid
from dataclasses import dataclass, field

import pytest
from aiohttp import web

from tests.support.cast import apply
from tests.support.helpers import WebApp

USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


@dataclass
class Call:
    tool: str
    arguments: dict


def call(tool, /, **arguments):
    """Calls the offered tool whose name ends in `tool`, or else a tool of exactly that name."""
    return Call(tool, arguments)


@dataclass
class Chunks:
    """Exactly these stream chunks. A number is a pause; an Event is waited for."""

    chunks: list
    done: bool = True  # False drops the connection after them.


@dataclass
class Status:
    code: int
    message: str = "no"
    headers: dict = field(default_factory=dict)


@dataclass
class Held:
    """Sends `first`, then holds the rest of the answer back until `release` is set."""

    answer: object
    first: str = ""
    reached: threading.Event = field(default_factory=threading.Event)
    release: threading.Event = field(default_factory=threading.Event)


def delta(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


class ScriptedModel:
    def __init__(self):
        self.queue, self.requests, self.keys = [], [], []
        self.default = "Done."
        self.usage = USAGE
        self.hung_up = threading.Event()
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_get("/v1/models", self._models)
        self.app = WebApp(app)
        self.url = f"{self.app.url}/v1"

    def script(self, *answers):
        self.queue += answers

    @property
    def provider(self):
        """Its manifest entry. A call with the default usage costs $0.00012."""
        models = [{"name": "scripted", "input_price": 1, "output_price": 2}]
        return {
            "name": "local",
            "kind": "openai-compatible",
            "base_url": self.url,
            "models": models,
        }

    def tools(self, request=-1):
        return [tool["function"]["name"] for tool in self.requests[request].get("tools", [])]

    def results(self, request=-1):
        return [m["content"] for m in self.requests[request]["messages"] if m["role"] == "tool"]

    def system(self, request=-1):
        return self.requests[request]["messages"][0]["content"]

    async def _models(self, request):
        return web.json_response({"data": [{"id": "scripted"}, {"id": "other"}]})

    def _chunks(self, answer, body):
        if isinstance(answer, Chunks):
            return answer.chunks
        if isinstance(answer, Held):
            first = [delta(content=answer.first)] if answer.first else []
            return [*first, answer.reached.set, answer.release, *self._chunks(answer.answer, body)]
        usage = {"choices": [], "usage": self.usage}
        if isinstance(answer, str):
            return [
                *(delta(content=w) for w in re.findall(r"\S+\s*|\s+", answer)),
                delta("stop"),
                usage,
            ]
        offered = [tool["function"]["name"] for tool in body.get("tools", [])]
        calls = [
            {
                "index": index,
                "id": f"call_{uuid.uuid4().hex[:12]}",
                "function": {
                    "name": next((name for name in offered if name.endswith(each.tool)), each.tool),
                    "arguments": json.dumps(each.arguments),
                },
            }
            for index, each in enumerate(answer if isinstance(answer, list) else [answer])
        ]
        return [delta(tool_calls=calls), delta("tool_calls"), usage]

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        self.keys.append(request.headers.get("Authorization"))
        answer = self.queue.pop(0) if self.queue else self.default
        if callable(answer):
            answer = await asyncio.to_thread(_with_own_connection, answer, body)
        if isinstance(answer, Status):
            error = {"error": {"message": answer.message}}
            return web.json_response(error, status=answer.code, headers=answer.headers)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        try:
            for chunk in self._chunks(answer, body):
                if isinstance(chunk, threading.Event):
                    while not chunk.is_set():  # noqa: ASYNC110
                        await asyncio.sleep(0.01)
                elif isinstance(chunk, int | float):
                    await asyncio.sleep(chunk)
                elif callable(chunk):
                    chunk()
                else:
                    await response.write(f"data: {json.dumps(chunk)}\n\n".encode())
            if getattr(answer, "done", True):
                await response.write_eof(b"data: [DONE]\n\n")
            else:
                request.transport.close()
        except (asyncio.CancelledError, ConnectionError):
            self.hung_up.set()
        return response


def _with_own_connection(function, body):
    from django.db import connection

    try:
        return function(body)
    finally:
        connection.close()


@pytest.fixture
def model_server():
    """The scripted model, not yet known to Monstrum."""
    scripted = ScriptedModel()
    yield scripted
    scripted.app.close()


@pytest.fixture
def model(model_server):
    """The scripted model, as the default workspace's provider."""
    apply({"providers": [model_server.provider]})
    return model_server
