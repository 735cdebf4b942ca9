import base64
import hashlib
import json
import os
import time

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from gateways.channels.feishu.socket import Frame
from monstrum.core import loop
from tests.gateways.fakes.base import GROUP, ME, NAMES, Platform
from tests.support.helpers import eventually

SECRETS = {"app_secret": "app-secret", "encrypt_key": "test key", "verification_token": "verifies"}


def ok(**data):
    return web.json_response({"code": 0, "data": data})


class Feishu(Platform):
    type = "feishu"

    def __init__(self, mode):
        self.places, self.token = {}, ""  # The chat and topic of each message.
        super().__init__(mode)

    def routes(self):
        return [
            web.post("/open-apis/auth/v3/tenant_access_token/internal", self.issue),
            web.route("*", "/open-apis/{path:.+}", self.api),
            web.post("/callback/ws/endpoint", self.endpoint),
            web.get("/socket", self.serve),
        ]

    def settings(self):
        secret = SECRETS if self.mode == "webhook" else {"app_secret": SECRETS["app_secret"]}
        return {"config": {"app_id": "cli_1", "api_url": self.url}, "secret": dict(secret)}

    def person(self, number):
        return f"ou_{number}"

    def chat(self, number):
        return f"oc_{number}"

    def event(self, said):
        text = ("@_user_1 " if said.mention else "") + said.text
        message = {
            "message_id": f"om_{said.number}",
            "chat_id": self.chat(GROUP if said.group else said.sender),
            "chat_type": "group" if said.group else "p2p",
            "message_type": "text",
            "content": json.dumps({"text": text}),
        }
        if said.mention:
            message["mentions"] = [
                {"key": "@_user_1", "id": {"open_id": f"ou_{ME}"}, "name": "Ops"}
            ]
        if said.file:
            file = {"file_key": str(said.number), "file_name": said.file[0]}
            message |= {"message_type": "file", "content": json.dumps(file)}
        if said.thread:
            message |= {"thread_id": f"omt_{said.thread}", "root_id": f"om_{said.thread}"}
        if said.reply_to:
            message["parent_id"] = said.reply_to.id
        self.places[message["message_id"]] = (message["chat_id"], str(said.thread or ""))
        sender = {"sender_id": {"open_id": self.person(said.sender)}}
        sender["sender_type"] = "app" if said.bot else "user"
        return self.wrapped("im.message.receive_v1", {"sender": sender, "message": message})

    def wrapped(self, kind, event):
        return {
            "schema": "2.0",
            "header": {"event_type": kind, "token": "verifies"},
            "event": event,
        }

    def unknown_event(self):
        return self.wrapped("im.chat.updated_v1", {})

    def press_event(self, sent, value, sender):
        event = {
            "operator": {"open_id": self.person(sender)},
            "action": {"tag": "button", "value": value},
            "context": {"open_chat_id": sent.chat, "open_message_id": sent.id},
        }
        return self.wrapped("card.action.trigger", event)

    def deliver(self, event):
        """A message that comes again has a new event id."""
        header = {**event["header"], "event_id": f"e{next(self.numbers)}"}
        super().deliver({**event, "header": header})

    def encode(self, event):
        plain, iv = json.dumps(event).encode(), os.urandom(16)
        padding = 16 - len(plain) % 16
        key = hashlib.sha256(SECRETS["encrypt_key"].encode()).digest()
        cipher = Cipher(algorithms.AES(key), modes.CBC(iv)).encryptor()
        data = iv + cipher.update(plain + bytes([padding]) * padding)
        return json.dumps({"encrypt": base64.b64encode(data).decode()}).encode()

    def signed(self, body, age=0):
        stamp = str(int(time.time() - age))
        signature = hashlib.sha256(f"{stamp}n{SECRETS['encrypt_key']}".encode() + body).hexdigest()
        return body, {
            "X-Lark-Request-Timestamp": stamp,
            "X-Lark-Request-Nonce": "n",
            "X-Lark-Signature": signature,
        }

    def push(self, event):
        """In two frames, the second first."""
        payload, key, socket = json.dumps(event).encode(), str(next(self.numbers)), self.socket()
        for index, piece in ((1, payload[20:]), (0, payload[:20])):
            fields = {"type": "event", "message_id": key, "sum": "2", "seq": str(index)}
            headers = [{"key": name, "value": value} for name, value in fields.items()]
            frame = Frame(sequence=1, log=1, service=7, method=1, headers=headers, payload=piece)
            loop.call(socket.send_bytes(frame.SerializeToString()))
        eventually(lambda: key in self.acked)

    async def serve(self, request):
        socket = await self.accept(request)
        async for received in self.frames(socket):
            frame = Frame.FromString(received.data)
            headers = {header.key: header.value for header in frame.headers}
            self.check(frame.service == 7, "a frame names the service")
            if headers["type"] == "event" and json.loads(frame.payload)["code"] == 200:
                self.acked.add(headers["message_id"])
        return socket

    async def endpoint(self, request):
        if self.revoked or (await request.json())["AppSecret"] != SECRETS["app_secret"]:
            return web.json_response({"code": 514, "msg": "auth failed"})
        url = f"{self.socket_url}?device_id=1&service_id=7"
        return ok(URL=url, ClientConfig={"PingInterval": 120})

    async def issue(self, request):
        if self.revoked or (await request.json())["app_secret"] != SECRETS["app_secret"]:
            return web.json_response({"code": 10014, "msg": "app secret invalid"})
        self.token = self.token or f"t-{next(self.numbers)}"
        return web.json_response({"code": 0, "tenant_access_token": self.token, "expire": 7200})

    async def api(self, request):
        if request.headers["Authorization"] != f"Bearer {self.token}":
            return web.json_response({"code": 99991663, "msg": "Invalid token"}, status=400)
        match request.match_info["path"].split("/"):
            case ["bot", "v3", "info"]:
                return web.json_response(
                    {"code": 0, "bot": {"open_id": f"ou_{ME}", "app_name": "Ops"}}
                )
            case ["contact", "v3", "users", person]:
                number = int(person[3:])
                email = self.emails.get(number, "")
                return ok(user={"name": NAMES.get(number, "Someone"), "enterprise_email": email})
            case ["im", "v1", "chats", _]:
                return ok(name="#operations")
            case ["im", "v1", "messages", _, "resources", key]:
                return web.Response(body=self.files[key])
            case ["im", "v1", "messages", _, "reactions", *_]:
                self.signs += request.method == "POST"
                return ok(reaction_id="r1")
            case ["im", "v1", "messages", parent, "reply"]:
                return await self.create(request, *self.places[parent])
            case ["im", "v1", "messages"] if request.query["receive_id_type"] == "chat_id":
                return await self.create(request, (await request.json())["receive_id"], "")
        raise web.HTTPNotFound

    async def create(self, request, chat, topic):
        if status := self.fault():
            code = {403: 230002, 429: 99991400, 500: 2200}[status]
            return web.json_response({"code": code, "msg": "Scripted"}, status=status)
        body = await request.json()
        self.check(len(await request.read()) <= 30_000, "a post or card has 30 KB at most")
        self.check(len(body["uuid"]) <= 50, "a uuid has 50 characters at most")
        content, buttons = json.loads(body["content"]), {}
        if body["msg_type"] == "interactive":
            words, row = content["elements"]
            text = words["text"]["content"]
            buttons = {button["text"]["content"]: button["value"] for button in row["actions"]}
        else:
            rows = content["zh_cn"]["content"]
            tags = {element["tag"] for row in rows for element in row}
            self.check(tags <= {"text", "a", "code_block"}, "nothing that could mention")
            text = "\n".join("".join(element["text"] for element in row) for row in rows)
        sent = next((s for s in self.sent if s.raw["uuid"] == body["uuid"]), None) or self.record(
            chat=chat,
            text=text,
            raw=body,
            thread=topic if body.get("reply_in_thread") else "",
            buttons=buttons,
        )
        return ok(message_id=sent.id)
