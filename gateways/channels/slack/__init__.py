"""Slack, through Socket Mode or the Events API."""

import hmac
import html
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qs

from yarl import URL

from gateways.channels.base import Channel, Link, Values, api_url, require_secrets
from gateways.channels.formatting import Dialect
from gateways.channels.messages import (
    ChannelError,
    File,
    Incoming,
    Place,
    Post,
    Profile,
    Received,
    decode,
    require_equal,
    require_fresh,
)
from gateways.channels.slack import app, events
from monstrum.core.schema import Choice, Schema, Secret

_PASSING = {
    "ratelimited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
}
_ADVICE = {
    "invalid_auth": "Enter the token again.",
    "not_in_channel": "Invite the bot to the channel.",
    "channel_not_found": "Check the chat's ID, and invite the bot to it.",
    "missing_scope": "Give the app the scopes in the manifest, and install it again.",
}


class Mrkdwn(Dialect):
    limit = 3000  # What a section block holds.
    signs = {"bold": "*", "italic": "_", "strike": "~"}

    def escape(self, text: str, code: bool) -> str:
        return html.escape(text, quote=False)

    def link(self, label: str, address: str) -> str:
        return f"<{self.escape(address, False)}|{label}>"

    def block(self, code: str, language: str) -> str:
        return super().block(code, "")


class SlackConfig(Schema):
    mode = Choice(
        [("socket", "Socket Mode (no public URL needed)"), ("webhook", "Events API (webhook)")],
        required=False,
    )
    api_url = api_url("https://slack.com/api/")


class SlackSecret(Schema):
    bot_token = Secret(help_text="Starts with xoxb-.")
    app_token = Secret(label="App-level token", help_text="For Socket Mode. Starts with xapp-.")
    signing_secret = Secret(help_text="For the Events API.")


class SlackChannel(Channel):
    key = "slack"
    label = "Slack"
    description = "Direct messages, channels and threads, with buttons for approvals."
    icon = "hash"
    order = 20
    config_schema, secret_schema = SlackConfig, SlackSecret
    guide = "gateways/guides/slack.html"
    dialect = Mrkdwn()
    knows_emails = keeps_slashes = True

    _identity: Values | None = None

    @classmethod
    def complete(cls, config: Values, secret: Values) -> Values:
        mode = config.get("mode") or ("socket" if secret.get("app_token") else "webhook")
        require_secrets(secret, "bot_token", "app_token" if mode == "socket" else "signing_secret")
        return {**config, "mode": mode}

    @classmethod
    def guide_context(cls, bot_name: str, config: Values, webhook_url: str) -> Values:
        manifest = app.manifest(bot_name, webhook_url if cls.takes_webhooks(config) else "")
        query = {"new_app": "1", "manifest_json": json.dumps(manifest)}
        return {"manifest": manifest, "create_url": URL("https://api.slack.com/apps") % query}

    async def call(self, method: str, token: str = "bot_token", **options: Any) -> Values:
        headers = {"Authorization": f"Bearer {self.secret[token]}"}
        reply, body = await self.fetch_json("POST", method, headers=headers, **options)
        if not body.get("ok"):
            code = str(body.get("error", ""))
            reason = f"{code}. {_ADVICE[code]}" if code in _ADVICE else code
            raise self.failure(reason, reply, **({"permanent": False} if code in _PASSING else {}))
        return body

    async def identity(self) -> Values:
        self._identity = self._identity or await self.call("auth.test")
        return self._identity

    async def test(self) -> str:
        me = await self.call("auth.test")
        if self.connects(self.config):
            await self.call("apps.connections.open", "app_token")
        return f"Connected to {me.get('team')} as @{me.get('user')}."

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        timestamp = headers.get("x-slack-request-timestamp", "")
        require_fresh(timestamp, 300)
        key, signed = self.secret["signing_secret"].encode(), f"v0:{timestamp}:".encode() + body
        expected = "v0=" + hmac.digest(key, signed, "sha256").hex()
        require_equal(headers.get("x-slack-signature", ""), expected, "signature")
        if body.startswith(b"payload="):  # A button's press comes as a form.
            return Received(await self.parse(decode(parse_qs(body.decode())["payload"][0])))
        payload = decode(body)
        if payload.get("type") == "url_verification":
            return Received(answer={"challenge": payload["challenge"]})
        return Received(await self.parse(payload))

    async def parse(self, payload: Values) -> list[Incoming]:
        if payload.get("type") == "block_actions":
            return events.presses(payload)
        if payload.get("type") != "event_callback" or not events.is_message(payload["event"]):
            return []
        bots = (a["user_id"] for a in payload.get("authorizations") or () if a.get("is_bot", True))
        me = next(bots, None) or (await self.identity()).get("user_id", "")
        return events.messages(payload["event"], me)

    async def connect(self, link: Link) -> None:
        opened = await self.call("apps.connections.open", "app_token")
        async with self.socket(opened["url"]) as socket:
            async for frame in socket:
                envelope = decode(frame.data) if isinstance(frame.data, str) else {}
                if envelope.get("type") == "hello":
                    await link.ready()
                elif envelope.get("type") == "disconnect":
                    return
                elif "envelope_id" in envelope:
                    await link.store(partial(self.parse, envelope.get("payload") or {}))
                    await socket.send_json({"envelope_id": envelope["envelope_id"]})

    async def send(self, post: Post) -> str:
        message = {
            "channel": post.place.chat,
            "text": post.part.markup,
            "unfurl_links": False,
            "unfurl_media": False,
            **({"thread_ts": post.place.thread} if post.place.thread else {}),
            **({"blocks": app.blocks(post)} if post.buttons else {}),
        }
        return (await self.call("chat.postMessage", json=message)).get("ts", "")

    async def profile(self, sender: str) -> Profile:
        user = (await self.call("users.info", data={"user": sender})).get("user", {})
        details = user.get("profile", {})
        # Someone in a shared channel has an address that another organisation controls.
        vouched = user.get("is_email_confirmed") and user.get("team_id") == (
            await self.identity()
        ).get("team_id")
        name = details.get("display_name") or user.get("real_name") or user.get("name", "")
        return Profile(name, details.get("email", "") if vouched else "")

    async def chat_title(self, chat: str) -> str:
        found = await self.call("conversations.info", data={"channel": chat})
        return "#" + found.get("channel", {}).get("name", chat)

    async def download(self, file: File, max_bytes: int) -> bytes:
        # A file can be a link to anywhere, and the request carries the token.
        if not file.ref.startswith(
            ("https://files.slack.com/", f"{URL(self.config['api_url']).origin()}/")
        ):
            raise self.failure("The file is not stored in Slack.", permanent=True)
        headers = {"Authorization": f"Bearer {self.secret['bot_token']}"}
        # Without the scope files:read, Slack redirects to its sign-in page.
        return await self.get_file(file.ref, max_bytes, headers=headers, redirects=0)

    @asynccontextmanager
    async def working(self, place: Place) -> AsyncIterator[None]:
        reaction = {"channel": place.chat, "timestamp": place.message, "name": "eyes"}
        with suppress(ChannelError):
            await self.call("reactions.add", json=reaction)
        yield
        with suppress(ChannelError):
            await self.call("reactions.remove", json=reaction)


CHANNEL = SlackChannel
