"""What the loopback platforms share. People and chats are numbers, which each spells its own way.

A fake refuses what its platform would, and notes it in `violations`, which fails the test.
"""

import asyncio
import itertools
import urllib.error
import urllib.request
from dataclasses import dataclass, field

from aiohttp import web

from monstrum.core import loop
from tests.support.helpers import WebApp, eventually

ADA, BOB, GROUP, ME = 1001, 1002, 5000, 9000
NAMES = {ADA: "Ada", BOB: "Bob"}


@dataclass
class Sent:
    id: str
    chat: str
    text: str  # As people read it, without markup.
    raw: dict
    thread: str = ""
    buttons: dict = field(default_factory=dict)  # Label to value.


@dataclass
class Said:
    """A message, before a platform has given it its own shape."""

    text: str
    number: int
    sender: int = ADA
    group: bool = False
    mention: bool = False
    thread: int | None = None
    reply_to: Sent | None = None
    bot: bool = False
    file: tuple | None = None  # Name and bytes.


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


class Platform:
    type = ""
    has_threads = True

    def __init__(self, mode):
        self.mode = mode
        self.sent, self.violations, self.faults = [], [], []
        self.files, self.emails, self.sockets, self.acked = {}, {}, [], set()
        self.signs = self.connections = self.send_calls = 0
        self.revoked = False
        self.numbers = itertools.count(100)
        self.webhook_url = ""
        app = web.Application()
        app.add_routes(self.routes())
        self.app = WebApp(app)
        self.url = self.app.url
        self.socket_url = self.url.replace("http", "ws") + "/socket"

    def entry(self, **fields):
        """Its gateway in a manifest."""
        return {"name": "main", "type": self.type, **self.settings(), **fields}

    def person(self, number):
        return str(number)

    def chat(self, number):
        return str(number)

    def say(self, text, **details):
        """Send a message, and return it once it is acknowledged, for `deliver` to send again."""
        said = Said(text, next(self.numbers), **details)
        if said.file:
            self.files[str(said.number)] = said.file[1]
        self.deliver(event := self.event(said))
        return event

    def press(self, sent, label, sender=ADA):
        self.deliver(self.press_event(sent, sent.buttons[label], sender))

    def deliver(self, event):
        if self.mode == "webhook":
            status, answer = self.post(*self.signed(self.encode(event)))
            assert status == 200, answer
        else:
            self.push(event)

    def post(self, body, headers):
        request = urllib.request.Request(self.webhook_url, body, headers)
        try:
            with urllib.request.urlopen(request, timeout=60) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def replies(self, count):
        eventually(lambda: len(self.sent) >= count, 40)
        return [sent.text for sent in self.sent]

    def check(self, holds, rule):
        if not holds:
            self.violations.append(rule)
            raise web.HTTPBadRequest

    def fault(self):
        """The status that this send is scripted to get, if any."""
        self.send_calls += 1
        return self.faults.pop(0) if self.faults else None

    def record(self, **fields):
        self.sent.append(sent := Sent(**{"id": str(next(self.numbers)), **fields}))
        return sent

    async def accept(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.connections += 1
        return socket

    async def frames(self, socket):
        self.sockets.append(socket)
        try:
            async for frame in socket:
                yield frame
        finally:
            self.sockets.remove(socket)

    def socket(self):
        return eventually(lambda: [each for each in self.sockets if not each.closed])[-1]

    def drop(self, code=1011):
        async def close(socket):
            await asyncio.wait([asyncio.ensure_future(socket.close(code=code))], timeout=2)

        loop.call(close(self.socket()))
