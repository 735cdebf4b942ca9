import re

from aiohttp import web

from monstrum.core import loop
from tests.gateways.fakes.base import GROUP, ME, NAMES, Platform, utf16
from tests.support.helpers import eventually

TOKEN = "fake.discord.token"


class Discord(Platform):
    type = "discord"

    def __init__(self, mode):
        self.log, self.live = [], None  # The session's events; the socket that they go to.
        self.identifies = self.resumes = self.heard = 0
        self.remaining, self.acks_beats = 1000, True
        super().__init__(mode)

    def routes(self):
        return [
            web.post("/api/channels/{chat}/messages", self.create),
            web.route("*", "/api/{path:.+}", self.api),
            web.get("/files/{id}", self.file),
            web.get("/socket", self.serve),
        ]

    def settings(self):
        return {"config": {"api_url": f"{self.url}/api"}, "secret": {"bot_token": TOKEN}}

    def _user(self, number, bot=False):
        return {"id": str(number), "username": "user", "global_name": NAMES.get(number), "bot": bot}

    def event(self, said):
        chat = said.thread or (GROUP if said.group else said.sender)
        message = {
            "id": str(said.number),
            "type": 19 if said.reply_to else 0,
            "channel_id": str(chat),
            "author": self._user(said.sender, said.bot),
            "content": (f"<@{ME}> " if said.mention else "") + said.text,
            "mentions": [self._user(ME, True)] if said.mention else [],
            "referenced_message": said.reply_to and {"id": said.reply_to.id},
            **({"guild_id": "1"} if said.group else {}),
        }
        if said.file:
            url = f"{self.url}/files/{said.number}"
            message["attachments"] = [{"filename": said.file[0], "url": url}]
        return {"t": "MESSAGE_CREATE", "d": message}

    def unknown_event(self):
        return {"t": "SOMETHING_NEW", "d": {}}

    def press_event(self, sent, value, sender):
        user = self._user(sender)
        who = (
            {"member": {"user": user}, "guild_id": "1"}
            if sent.chat == str(GROUP)
            else {"user": user}
        )
        press = {"id": str(next(self.numbers)), "type": 3, "token": "t", "channel_id": sent.chat}
        return {"t": "INTERACTION_CREATE", "d": {**press, **who, "data": {"custom_id": value}}}

    def push(self, event):
        """Discord has no acknowledgement, but a heartbeat says how far the client has read."""
        eventually(lambda: self.log)
        sequence = loop.call(self.dispatch(event))
        eventually(lambda: self.heard >= sequence)

    async def dispatch(self, event):
        self.log.append(frame := {"op": 0, "s": len(self.log) + 1, **event})
        if self.live is not None and not self.live.closed:
            await self.live.send_json(frame)
            await self.live.send_json({"op": 1})
        return frame["s"]

    async def serve(self, request):
        self.check(dict(request.query) == {"v": "10", "encoding": "json"}, "name the version")
        socket = await self.accept(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 1500}})
        async for frame in self.frames(socket):
            op, data = frame.json()["op"], frame.json()["d"]
            if op == 1:
                self.heard = data or 0
                if self.acks_beats:
                    await socket.send_json({"op": 11})
            elif self.revoked or data["token"] != TOKEN:
                await socket.close(code=4004)
            elif op == 2:
                self.check(not data["intents"] & 1 << 15, "no privileged intent")
                self.identifies, self.log, self.live = self.identifies + 1, [], socket
                self.heard = 0
                ready = {"session_id": "s", "resume_gateway_url": self.socket_url}
                await self.dispatch({"t": "READY", "d": {**ready, "user": self._user(ME)}})
            elif not self.log:
                await socket.send_json({"op": 9, "d": False})
            else:
                self.resumes += 1
                for missed in self.log[data["seq"] :]:
                    await socket.send_json(missed)
                self.live = socket
                await self.dispatch({"t": "RESUMED", "d": {}})
        if socket.close_code == 1000:
            self.log = []
        return socket

    async def file(self, request):
        self.check("Authorization" not in request.headers, "the token is not for the CDN")
        return web.Response(body=self.files[request.match_info["id"]])

    def authorize(self, request):
        self.check(request.headers["User-Agent"].startswith("DiscordBot ("), "the user agent")
        if self.revoked or request.headers["Authorization"] != f"Bot {TOKEN}":
            raise web.HTTPUnauthorized(text='{"message": "401: Unauthorized"}')

    async def api(self, request):
        self.authorize(request)
        path = request.match_info["path"]
        if path.endswith(("/typing", "/callback")):
            self.signs += path.endswith("/typing")
            return web.Response(status=204)
        limit = {"remaining": self.remaining, "reset_after": 3_600_000}
        answers = {
            "users/@me": self._user(ME),
            "gateway/bot": {"url": self.socket_url, "session_start_limit": limit},
        }
        return web.json_response(answers.get(path, {"name": "operations"}))

    async def create(self, request):
        self.authorize(request)
        if status := self.fault():
            wait = {"retry_after": 0.05} if status == 429 else {}
            return web.json_response({"message": "Scripted", **wait}, status=status)
        body = await request.json()
        text = body["content"]
        self.check(text.strip() and utf16(text) <= 2000, "content has 1 to 2,000 characters")
        self.check(text.count("```") % 2 == 0, "fences are closed")
        self.check(body["allowed_mentions"] == {"parse": []}, "no mentions")
        self.check(body["flags"] & 4, "no link previews")
        self.check(len(body["nonce"]) <= 25 and body["enforce_nonce"], "a nonce of 25 at most")
        row = body.get("components", [{"components": []}])[0]["components"]
        sent = next((s for s in self.sent if s.raw["nonce"] == body["nonce"]), None) or self.record(
            chat=request.match_info["chat"],
            text=re.sub(r"\\(.)|```\w*|`", r"\1", text),
            raw=body,
            buttons={button["label"]: button["custom_id"] for button in row},
        )
        return web.json_response({"id": sent.id})
