"""Carries one call to the process that holds an Agent's socket, and its result back.

Events can be lost, so a call is sent once, and the database says whether an answer can still come.
"""

import asyncio
from contextlib import suppress
from uuid import uuid4

from bots.tools import Arguments, Output, ToolError
from monstrum.agent import protocol
from monstrum.core import live
from monstrum.core.db import db
from resources.agents import connections
from resources.agents.models import Agent
from resources.models import Resource

_POLL_SECONDS = 2
CUT = (
    "Outcome unknown: the connection to the Agent was lost during the call, which may or may not "
    "have taken effect. It was not repeated. Check before you repeat it."
)


def reply_topic(call_id: str) -> str:
    """Its one event: {"text", "is_error"}."""
    return f"agent-call.{call_id}"


def obstacle(resource: Resource, agent: Agent | None) -> str:
    """Why the resource's tools cannot be called now."""
    name, source = resource.config["agent"], resource.config["source"]
    if agent is None:
        return f"There is no Agent named {name}. Add it on the Agents page."
    if not agent.online:
        return f"The Agent {name} is offline. Start monstrum-agent on its machine."
    if source not in agent.sources:
        return f"The Agent {name} does not offer {source} now."
    problem = agent.sources[source]
    return problem and f"{source} is not running on the Agent {name}. Its log says why."


async def call(resource: Resource, tool: str, arguments: Arguments) -> Output:
    agent = await db(connections.behind, resource)
    if why := obstacle(resource, agent):
        raise ToolError(f"Not run. {why}")
    assert agent
    call_id, answers = uuid4().hex, asyncio.Queue[live.Event]()

    def send(kind: str, frame: protocol.ToAgent) -> None:
        route = {"type": kind, "connection": str(agent.connection), "id": call_id}
        live.emit(connections.topic(agent), {**route, "frame": protocol.encode(frame)})

    async with live.listen(reply_topic(call_id), answers.put_nowait):
        send("call", protocol.Call(call_id, resource.config["source"], tool, arguments))
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        return Output(**await answers.get())
                now = await db(connections.behind, resource)
                if answers.empty() and not (
                    now and now.online and now.connection == agent.connection
                ):
                    raise ToolError(CUT)
        except asyncio.CancelledError:
            send("cancel", protocol.Cancel(call_id))
            raise
