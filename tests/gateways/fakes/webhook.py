import base64
import json
from datetime import UTC, datetime, timedelta

from aiohttp import web
from standardwebhooks.webhooks import Webhook

from tests.gateways.fakes.base import GROUP, Platform

SECRET = "whsec_" + base64.b64encode(b"0123456789abcdef0123456789abcdef").decode()


class Program(Platform):
    type = "webhook"

    def routes(self):
        return [web.post("/replies", self.receive)]

    def settings(self):
        config = {"callback_url": f"{self.url}/replies"}
        return {"config": config, "secret": {"signing_secret": SECRET}}

    def event(self, said):
        return {
            "id": said.reply_to.id if said.bot else f"msg_{said.number}",
            "text": said.text,
            "conversation": said.reply_to.chat
            if said.reply_to
            else str(GROUP if said.group else said.sender),
            "reply_to": said.reply_to and said.reply_to.id,
        }

    def unknown_event(self):
        return {"type": "invoice.paid", "data": {}}

    def encode(self, event):
        self.next_id = event.get("id", "msg_0")
        return json.dumps(event).encode()

    def signed(self, body, age=0, event_id=None):
        event_id = event_id or getattr(self, "next_id", "msg_0")
        then = datetime.now(UTC) - timedelta(seconds=age)
        return body, {
            "webhook-id": event_id,
            "webhook-timestamp": str(int(then.timestamp())),
            "webhook-signature": "v1,b2xk " + Webhook(SECRET).sign(event_id, then, body),
        }

    async def receive(self, request):
        event = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        if status := 401 if self.revoked else self.fault():
            return web.Response(status=status, headers={"Retry-After": "0"})
        event_id = request.headers["webhook-id"]
        if event["type"] != "test" and all(sent.id != event_id for sent in self.sent):
            self.record(id=event_id, chat=event["conversation"], text=event["text"], raw=event)
        return web.Response(status=204)
