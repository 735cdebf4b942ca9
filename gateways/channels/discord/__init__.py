"""Discord. It pushes messages only over its Gateway WebSocket."""

import re
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any

from gateways.channels.base import Channel, Link, Values, api_url, repeating, require_secrets
from gateways.channels.discord.session import Session
from gateways.channels.formatting import Dialect
from gateways.channels.messages import Place, Post
from monstrum.core.schema import Schema, Secret

_SUPPRESS_EMBEDS = 1 << 2
# An address stays whole, since a backslash would become part of it.
_SPECIAL = re.compile(r"(https?://[^\s<>\[\]`*|]+)|[\\*_~|`\[<]|^[>#-]", re.M)


class DiscordMarkdown(Dialect):
    limit = 2000
    signs = {"bold": "**", "italic": "*", "strike": "~~"}

    def escape(self, text: str, code: bool) -> str:
        return text if code else _SPECIAL.sub(lambda match: match[1] or "\\" + match[0], text)

    def link(self, label: str, address: str) -> str:
        # Discord does not follow a link whose label is itself an address.
        return f"<{address}>" if label == address else f"[{label}](<{address}>)"


class DiscordConfig(Schema):
    api_url = api_url("https://discord.com/api/v10")


class DiscordSecret(Schema):
    bot_token = Secret(help_text="From the Bot page of your application.")


class DiscordChannel(Channel):
    key = "discord"
    label = "Discord"
    description = "Direct messages, channels and threads, with buttons for approvals."
    icon = "gamepad-2"
    order = 50
    config_schema, secret_schema = DiscordConfig, DiscordSecret
    guide = "gateways/guides/discord.html"
    dialect = DiscordMarkdown()
    keeps_slashes = True

    @classmethod
    def complete(cls, config: Values, secret: Values) -> Values:
        require_secrets(secret, "bot_token")
        return config

    async def call(self, method: str, path: str, **options: Any) -> Values:
        headers = {
            "Authorization": f"Bot {self.secret['bot_token']}",
            "User-Agent": f"DiscordBot ({self.webhook_url.partition('/hooks/')[0]}, 1)",
        }
        reply, body = await self.fetch_json(method, path, headers=headers, **options)
        if reply.status >= 300:
            facts = {"retry_after": body["retry_after"]} if "retry_after" in body else {}
            raise self.failure(body.get("message"), reply, **facts)
        return body

    async def test(self) -> str:
        me = await self.call("GET", "users/@me")
        # View channels, send messages, read their history, and send messages in threads.
        rights = 1 << 10 | 1 << 11 | 1 << 16 | 1 << 38
        return (
            f"Connected as {me.get('username')}. Add it to a server at "
            f"https://discord.com/oauth2/authorize?client_id={me.get('id')}"
            f"&scope=bot&permissions={rights}"
        )

    async def connect(self, link: Link) -> None:
        await Session(self, link).run()

    async def send(self, post: Post) -> str:
        message: Values = {
            "content": post.part.markup,
            "allowed_mentions": {"parse": []},
            "flags": _SUPPRESS_EMBEDS,
            "nonce": post.nonce,
            "enforce_nonce": True,
        }
        if post.place.message:
            quoted = {"message_id": post.place.message, "fail_if_not_exists": False}
            message["message_reference"] = quoted
        if post.buttons:
            row = [
                {"type": 2, "style": 2, "label": label, "custom_id": command}
                for label, command in post.buttons
            ]
            message["components"] = [{"type": 1, "components": row}]
        sent = await self.call("POST", f"channels/{post.place.chat}/messages", json=message)
        return sent.get("id", "")

    async def chat_title(self, chat: str) -> str:
        return "#" + (await self.call("GET", f"channels/{chat}")).get("name", chat)

    def working(self, place: Place) -> AbstractAsyncContextManager[None]:
        return repeating(partial(self.call, "POST", f"channels/{place.chat}/typing"), 8)


CHANNEL = DiscordChannel
