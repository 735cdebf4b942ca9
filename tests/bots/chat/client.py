"""A chat socket's client, without a browser."""

import base64
import json

import aiohttp
from django.conf import settings

from monstrum.core import loop

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGMInXANAAL5AbwVXEMaAAAAAElFTkSuQmCC"
)


class Socket:
    def __init__(self, path, person=None, **headers):
        headers = {"Origin": settings.PUBLIC_URL, **headers}
        if person:
            name = settings.SESSION_COOKIE_NAME
            headers["Cookie"] = f"{name}={person.client.cookies[name].value}"
        self.frames = []

        async def connect():
            self.http = aiohttp.ClientSession()
            try:
                self.ws = await self.http.ws_connect(settings.PUBLIC_URL + path, headers=headers)
            except aiohttp.WSServerHandshakeError:
                await self.http.close()
                raise PermissionError(path) from None

        loop.call(connect())

    def tell(self, kind, **fields):
        loop.call(self.ws.send_str(json.dumps({"type": kind, **fields})))

    def until(self, kind, containing="", **fields):
        """The next such frame. A closed socket gives {"type": "closed", "code"}."""
        while True:
            message = loop.call(self.ws.receive(timeout=40))
            text = message.type == aiohttp.WSMsgType.TEXT
            frame = json.loads(message.data) if text else {"type": "closed", "code": message.data}
            self.frames.append(frame)
            fits = frame["type"] == kind and fields.items() <= frame.items()
            if fits and containing in json.dumps(frame):
                return frame
            assert frame["type"] not in ("closed", "error"), frame

    def ask(self, text, status="completed", **fields):
        """Send a message, and return the turn's last frame."""
        self.tell("send", text=text, **fields)
        self.conversation = self.until("accepted")["conversation"]
        return self.until("turn", status=status)

    def refused(self, kind, **fields):
        self.tell(kind, **fields)
        return self.until("error")["text"]

    @property
    def everything(self):
        return json.dumps(self.frames)

    def close(self):
        loop.call(self.http.close())
