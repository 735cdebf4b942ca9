"""The socket that a `monstrum-agent` program dials."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from typing import Any

import msgspec
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings

from monstrum.agent import protocol
from monstrum.core import asgi, live
from monstrum.core.db import db
from resources.agents import connections, relay
from resources.agents.models import Agent

logger = logging.getLogger(__name__)


class AgentConsumer(AsyncWebsocketConsumer):
    channel_layer_alias = ""  # Events come through `core.live`.
    agent: Agent

    async def __call__(self, *args: Any) -> None:
        async with AsyncExitStack() as self.cleanup:
            await super().__call__(*args)

    async def connect(self) -> None:
        agent = await db(connections.connect, asgi.header(self.scope, b"authorization"))
        if agent is None:
            await self.close()
            return
        self.agent, self.doubt = agent, asyncio.Event()
        self.calls: set[str] = set()
        self.frames = asyncio.Queue[str]()
        self.cleanup.push_async_callback(self._leave)
        await self.cleanup.enter_async_context(live.listen(connections.topic(agent), self._hear))
        await self.accept()
        for work in (self._write(), self._stay()):
            self.cleanup.callback(asyncio.create_task(work).cancel)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            frame = msgspec.json.decode(text_data or b"", type=protocol.FromAgent)
        except (msgspec.DecodeError, RecursionError) as error:
            await self.close(
                protocol.NOT_UNDERSTOOD, str(error).encode()[:100].decode(errors="ignore")
            )
            return
        if isinstance(frame, protocol.Register):
            notes = await db(connections.register, self.agent, frame)
            self.frames.put_nowait(protocol.encode(protocol.Registered(notes)))
        elif frame.id in self.calls:  # An Agent answers only what it was asked, and only once.
            self._answer(frame.id, frame.text, frame.is_error)

    def _hear(self, event: live.Event) -> None:
        if event["type"] == "check":
            self.doubt.set()
        elif event["connection"] == str(self.agent.connection):
            (self.calls.add if event["type"] == "call" else self.calls.discard)(event["id"])
            self.frames.put_nowait(event["frame"])

    def _answer(self, call_id: str, text: str, is_error: bool) -> None:
        self.calls.discard(call_id)
        live.emit(relay.reply_topic(call_id), {"text": text, "is_error": is_error})

    async def _write(self) -> None:
        while True:
            await self.send(await self.frames.get())

    async def _stay(self) -> None:
        """Renews the presence, which also notices a revocation whose event was lost."""
        code = None
        try:
            while code is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(settings.LEASE_SECONDS / 3):
                        await self.doubt.wait()
                self.doubt.clear()
                code = await db(connections.renew, self.agent)
        except Exception:
            logger.exception("The Agent %s cannot be kept online, and will dial again", self.agent)
        await self.close(code)

    async def _leave(self) -> None:
        for call_id in [*self.calls]:
            self._answer(call_id, relay.CUT, True)
        await db(connections.disconnect, self.agent)
