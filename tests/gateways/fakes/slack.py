import html
import json
import re
import time
from urllib.parse import urlencode

from aiohttp import web
from slack_sdk.models.blocks import Block
from slack_sdk.signature import SignatureVerifier

from monstrum.core import loop
from tests.gateways.fakes.base import GROUP, ME, NAMES, Platform
from tests.support.helpers import eventually

SECRETS = {"bot_token": "xoxb-fake-bot", "app_token": "xapp-fake-app", "signing_secret": "signs-it"}


class Slack(Platform):
    type = "slack"
    team_of_people = "T1"

    def routes(self):
        return [
            web.post("/api/{method}", self.api),
            web.get("/files/{id}", self.file),
            web.get("/socket", self.serve),
        ]

    def settings(self):
        names = ("bot_token", "app_token" if self.mode == "socket" else "signing_secret")
        return {"config": {"api_url": f"{self.url}/api/"}, "secret": {n: SECRETS[n] for n in names}}

    def person(self, number):
        return f"U{number}"

    def chat(self, number):
        return f"{'C' if number == GROUP else 'D'}{number}"

    def event(self, said):
        event = {
            "type": "app_mention" if said.mention else "message",
            "user": self.person(said.sender),
            "channel": self.chat(GROUP if said.group else said.sender),
            "ts": f"{said.number}.000100",
            "text": (f"<@U{ME}> " if said.mention else "") + html.escape(said.text, quote=False),
        }
        if said.reply_to:
            event["thread_ts"] = said.reply_to.thread or said.reply_to.id
        if said.thread:
            event["thread_ts"] = f"{said.thread}.000100"
        if said.bot:
            event["bot_id"] = "B77"
        if said.file:
            file = {"name": said.file[0], "url_private": f"{self.url}/files/{said.number}"}
            event |= {"subtype": "file_share", "files": [file]}
        return self.wrapped(event)

    def wrapped(self, event):
        return {
            "type": "event_callback",
            "event_id": f"Ev{next(self.numbers)}",
            "authorizations": [{"user_id": f"U{ME}", "is_bot": True}],
            "event": event,
        }

    def unknown_event(self):
        return self.wrapped({"type": "emoji_changed"})

    def press_event(self, sent, value, sender):
        return {
            "type": "block_actions",
            "user": {"id": self.person(sender)},
            "channel": {"id": sent.chat},
            "message": {"ts": sent.id, **({"thread_ts": sent.thread} if sent.thread else {})},
            "actions": [{"value": value, "action_ts": f"{next(self.numbers)}.5"}],
        }

    def encode(self, event):
        text = json.dumps(event)
        return (urlencode({"payload": text}) if event["type"] == "block_actions" else text).encode()

    def signed(self, body, age=0):
        stamp = str(int(time.time() - age))
        signer = SignatureVerifier(SECRETS["signing_secret"])
        signature = signer.generate_signature(timestamp=stamp, body=body)
        return body, {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": signature}

    def push(self, event):
        envelope = {"envelope_id": str(next(self.numbers)), "type": "events_api", "payload": event}
        loop.call(self.socket().send_json(envelope))
        eventually(lambda: envelope["envelope_id"] in self.acked)

    async def serve(self, request):
        socket = await self.accept(request)
        await socket.send_json({"type": "hello"})
        async for frame in self.frames(socket):
            self.acked.add(frame.json()["envelope_id"])
        return socket

    async def file(self, request):
        self.check(
            request.headers["Authorization"] == "Bearer xoxb-fake-bot", "a file needs the token"
        )
        return web.Response(body=self.files[request.match_info["id"]])

    async def api(self, request):
        method = request.match_info["method"]
        token = SECRETS["app_token" if method == "apps.connections.open" else "bot_token"]
        if self.revoked or request.headers["Authorization"] != f"Bearer {token}":
            return web.json_response({"ok": False, "error": "invalid_auth"})
        is_json = request.content_type == "application/json"
        self.check(not (is_json and method.endswith(".info")), "reads take a form, not JSON")
        body = await (request.json() if is_json else request.post())
        if method == "chat.postMessage":
            return self.post_message(body)
        self.signs += method == "reactions.add"
        answers = {
            "auth.test": {"team": "Example", "team_id": "T1", "user": "ops", "user_id": f"U{ME}"},
            "apps.connections.open": {"url": self.socket_url},
            "conversations.info": {"channel": {"name": "operations"}},
            "reactions.add": {},
            "reactions.remove": {},
        }
        if method == "users.info":
            number = int(body["user"][1:])
            answers[method] = {
                "user": {
                    "real_name": NAMES.get(number, "Someone"),
                    "team_id": self.team_of_people,
                    "is_email_confirmed": True,
                    "profile": {"email": self.emails.get(number, "")},
                }
            }
        return web.json_response({"ok": True, **answers[method]})

    def post_message(self, body):
        if (status := self.fault()) == 403:
            return web.json_response({"ok": False, "error": "not_in_channel"})
        if status:
            refusal = {"ok": False, "error": "ratelimited" if status == 429 else "internal_error"}
            return web.json_response(refusal, status=status, headers={"Retry-After": "0"})
        text, blocks = body["text"], body.get("blocks", [])
        self.check(0 < len(text) <= 4000, "text has 4,000 characters at most")
        self.check(not re.search("<[!@#]", text), "model text must not mention")
        self.check(body["unfurl_links"] is body["unfurl_media"] is False, "no link previews")
        for block in Block.parse_all(blocks):
            block.validate_json()
        buttons = {b["text"]["text"]: b["value"] for b in blocks[-1]["elements"]} if blocks else {}
        sent = self.record(
            id=f"{next(self.numbers)}.000200",
            chat=body["channel"],
            text=html.unescape(text.replace("```", "").replace("`", "")),
            raw=body,
            thread=body.get("thread_ts", ""),
            buttons=buttons,
        )
        return web.json_response({"ok": True, "ts": sent.id})
