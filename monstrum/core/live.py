"""Live updates. They are hints that may be lost: a listener reads the truth from the database.

Listeners in this process are called directly; the channel layer carries events to the others.
A topic is a Channels group name: ASCII letters, digits, `-`, `_` and `.`.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction

from monstrum.core import loop

Event = dict[str, Any]
Listener = Callable[[Event], object]

logger = logging.getLogger(__name__)
_listeners: dict[str, set[Listener]] = {}
_bridge: "_Bridge | None" = None


def publish(topic: str, event: Event) -> None:
    """From synchronous code: send once the current transaction has committed."""
    transaction.on_commit(lambda: _hand_over(topic, event))


def emit(topic: str, event: Event) -> None:
    """From the event loop: send now."""
    _deliver(topic, event)
    if settings.REDIS_URL:
        _other_processes().send(topic, event)


@asynccontextmanager
async def listen(topic: str, listener: Listener) -> AsyncIterator[None]:
    """Call `listener` on the loop with each event. It must not block."""
    first = topic not in _listeners
    _listeners.setdefault(topic, set()).add(listener)
    try:
        if first and settings.REDIS_URL:
            await _other_processes().follow(topic, True)
        yield
    finally:
        _listeners[topic].discard(listener)
        if not _listeners[topic]:
            del _listeners[topic]
            if settings.REDIS_URL:
                await _other_processes().follow(topic, False)


def _hand_over(topic: str, event: Event) -> None:
    if settings.REDIS_URL or topic in _listeners:
        loop.soon(emit, topic, event)


def _deliver(topic: str, event: Event) -> None:
    for listener in [*_listeners.get(topic, ())]:
        listener(event)


def _other_processes() -> "_Bridge":
    global _bridge
    _bridge = _bridge or _Bridge()
    return _bridge


class _Bridge:
    """One channel per process, joined to every topic that has a listener here."""

    def __init__(self) -> None:
        self.layer: Any = get_channel_layer()
        self.origin = secrets.token_hex(8)
        self.channel = ""
        self.joining = asyncio.Lock()
        self.outgoing: asyncio.Queue[tuple[str, Event]] = asyncio.Queue(10_000)
        self.tasks = [asyncio.create_task(self._send_all())]

    def send(self, topic: str, event: Event) -> None:
        with suppress(asyncio.QueueFull):
            self.outgoing.put_nowait((topic, event))

    async def follow(self, topic: str, wanted: bool) -> None:
        try:
            async with self.joining:
                if not self.channel:
                    self.channel = await self.layer.new_channel()
                    self.tasks.append(asyncio.create_task(self._receive_all()))
                change = self.layer.group_add if wanted else self.layer.group_discard
                await change(topic, self.channel)
        except Exception as error:
            logger.warning("Live updates from other processes are unavailable: %s", error)

    async def _send_all(self) -> None:
        while True:
            topic, event = await self.outgoing.get()
            message = {"type": "live", "origin": self.origin, "topic": topic, "event": event}
            try:
                await self.layer.group_send(topic, message)
            except Exception as error:
                logger.warning("A live update was dropped: %s", error)

    async def _receive_all(self) -> None:
        while True:
            message = await self.layer.receive(self.channel)
            if message["origin"] != self.origin:
                loop.soon(_deliver, message["topic"], message["event"])
