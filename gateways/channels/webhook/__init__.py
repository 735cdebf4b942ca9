"""Any program, with Standard Webhooks signatures in both directions."""

import base64
import json
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime

from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from bots.runtime.tasks import MAX_MESSAGE_CHARACTERS
from gateways.channels.base import Channel, Values, require_secrets
from gateways.channels.messages import Part, Place, Post, Received, Rejected, decode, incoming
from monstrum.core.errors import Invalid
from monstrum.core.schema import Address, Schema, Secret

_OURS = "monstrum_"  # Starts the id of everything that we send.


class WebhookConfig(Schema):
    callback_url = Address(
        label="Callback URL",
        default="",
        allow_blank=True,
        max_length=1000,
        style={"placeholder": "https://example.org/replies"},
        help_text="Replies are posted here. Without one, they are only in Execution History.",
    )


class WebhookSecret(Schema):
    signing_secret = Secret(help_text="Signs messages in both directions.")

    def validate_signing_secret(self, value: str) -> str:
        try:
            size = len(base64.b64decode(value.removeprefix("whsec_") + "=="))
        except ValueError:
            size = 0
        if size < 24:
            raise Invalid("Give whsec_ and then at least 24 random bytes in base64.")
        return value


class WebhookChannel(Channel):
    key = "webhook"
    label = "Webhook"
    description = "Signed HTTP requests from any program, with replies to a callback URL."
    icon = "webhook"
    order = 10
    config_schema, secret_schema = WebhookConfig, WebhookSecret
    destination = "callback_url"
    guide = "gateways/guides/webhook.html"
    has_people = shows_progress = False

    @classmethod
    def complete(cls, config: Values, secret: Values) -> Values:
        require_secrets(secret, "signing_secret")
        return config

    @classmethod
    def guide_context(cls, bot_name: str, config: Values, webhook_url: str) -> Values:
        return {"suggestion": "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()}

    @classmethod
    def takes_webhooks(cls, config: Values) -> bool:
        return True

    @classmethod
    def sends(cls, config: Values) -> bool:
        return bool(config["callback_url"])

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        try:
            Webhook(self.secret["signing_secret"]).verify(body, dict(headers), json_parse=False)
        except WebhookVerificationError as error:
            raise Rejected(401, f"{error}.") from None
        event, event_id = decode(body), headers["webhook-id"]
        if event_id.startswith(_OURS) or ("type" in event and "text" not in event):
            return Received(answer={"status": "ignored"})
        text, conversation = event.get("text"), event.get("conversation")
        if not (isinstance(text, str) and text.strip()):
            raise Rejected(400, 'The body needs a "text" that is a string and not empty.')
        if len(text) > MAX_MESSAGE_CHARACTERS:
            raise Rejected(413, f'"text" can have {MAX_MESSAGE_CHARACTERS:,} characters at most.')
        if not isinstance(conversation, str | int | None) or len(str(conversation)) > 200:
            raise Rejected(400, '"conversation" must be a string of at most 200 characters.')
        single = conversation in (None, "")
        message = incoming(
            id=event_id,
            chat=event_id if single else str(conversation),
            sender="webhook",
            text=text,
            quotes=event.get("reply_to"),
            private=True,
            tainted=True,
            single=single,
        )
        return Received([message], {"conversation": message.chat})

    def split(self, markdown: str) -> list[Part]:
        return [Part(markdown, markdown)]

    async def send(self, post: Post) -> str:
        event = {
            "type": post.kind,
            "text": post.part.markup,
            "conversation": post.place.chat,
            "reply_to": post.place.message or None,
            "task": post.task or None,
        }
        body, event_id, now = json.dumps(event), _OURS + post.nonce, datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": event_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(self.secret["signing_secret"]).sign(event_id, now, body),
        }
        reply = await self.fetch("POST", self.config["callback_url"], headers=headers, data=body)
        if not 200 <= reply.status < 300:
            raise self.failure("", reply)
        return event_id

    async def test(self) -> str:
        if not self.sends(self.config):
            return "Ready for messages. There is no callback URL to try."
        text = "This is a test from Monstrum."
        await self.send(Post(Place("test"), Part(text, text), secrets.token_hex(12), "test"))
        return "The callback URL accepted a signed test event."


CHANNEL = WebhookChannel
