"""Telegram, by polling or by webhook."""

import asyncio
import hmac
import html
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

from gateways.channels.base import Channel, Link, Values, api_url, repeating, require_secrets
from gateways.channels.formatting import Dialect, Mark
from gateways.channels.messages import (
    ChannelError,
    File,
    Incoming,
    Place,
    Post,
    Received,
    decode,
    require_equal,
)
from gateways.channels.telegram import updates
from monstrum.core import loop
from monstrum.core.errors import Invalid
from monstrum.core.schema import Choice, Schema, Secret
from monstrum.core.text import storable_json

POLL_SECONDS = 25
_UPDATES = ["message", "callback_query"]
_TAGS = {"bold": "b", "italic": "i", "strike": "s", "code": "code", "quote": "blockquote"}


class Html(Dialect):
    limit = 4096

    def escape(self, text: str, code: bool) -> str:
        return html.escape(text, quote=False)

    def wrap(self, mark: Mark, inner: str) -> str:
        if mark.kind == "link":
            return f'<a href="{html.escape(mark.detail)}">{inner}</a>'
        if mark.kind == "block" and mark.detail:
            return f'<pre><code class="language-{mark.detail}">{inner}</code></pre>'
        tag = _TAGS.get(mark.kind, "pre")
        return f"<{tag}>{inner}</{tag}>"


class TelegramConfig(Schema):
    mode = Choice(
        [("polling", "Polling (no public URL needed)"), ("webhook", "Webhook")], default="polling"
    )
    api_url = api_url("https://api.telegram.org", "Change it for a Bot API server of your own.")


class TelegramSecret(Schema):
    bot_token = Secret(help_text="From BotFather.")

    def validate_bot_token(self, token: str) -> str:
        if not re.fullmatch(r"\d+:[\w-]+", token, re.A):
            raise Invalid("A bot token is digits, a colon and then letters. Copy all of it.")
        return token


class TelegramChannel(Channel):
    key = "telegram"
    label = "Telegram"
    description = "Private chats, groups and topics, with buttons for approvals."
    icon = "send"
    order = 40
    config_schema, secret_schema = TelegramConfig, TelegramSecret
    guide = "gateways/guides/telegram.html"
    dialect = Html()

    _me: Values | None = None

    @classmethod
    def complete(cls, config: Values, secret: Values) -> Values:
        require_secrets(secret, "bot_token")
        return config

    @classmethod
    def connects(cls, config: Values) -> bool:
        return True  # A webhook has to be registered, with the same retries as a connection.

    @property
    def webhook_token(self) -> str:
        key = self.secret["bot_token"].encode()
        return hmac.digest(key, self.webhook_url.rpartition("/")[2].encode(), "sha256").hex()

    async def call(self, method: str, **parameters: Any) -> Any:
        path = f"bot{self.secret['bot_token']}/{method}"
        reply, body = await self.fetch_json(
            "POST", path, json=parameters, timeout=30 + parameters.get("timeout", 0)
        )
        if body.get("ok"):
            return storable_json(body.get("result"))
        hints = body.get("parameters") or {}
        if hints.get("migrate_to_chat_id", parameters.get("chat_id")) != parameters.get("chat_id"):
            return await self.call(method, **{**parameters, "chat_id": hints["migrate_to_chat_id"]})
        facts = {"permanent": False} if reply.status == 409 else {}  # Another poller may stop.
        raise self.failure(
            body.get("description"), reply, retry_after=hints.get("retry_after", 0), **facts
        )

    async def me(self) -> Values:
        self._me = self._me or await self.call("getMe")
        return self._me

    async def test(self) -> str:
        return f"Connected as @{(await self.call('getMe'))['username']}."

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        given = headers.get("x-telegram-bot-api-secret-token", "")
        require_equal(given, self.webhook_token, "secret token")
        return Received(await self.parse(decode(body)))

    async def parse(self, update: Values) -> list[Incoming]:
        if query := update.get("callback_query"):
            loop.start(self._stop_spinner(query["id"]))
            return updates.presses(query)
        return updates.messages(update["message"], await self.me()) if "message" in update else []

    async def _stop_spinner(self, query: str) -> None:
        with suppress(ChannelError):
            await self.call("answerCallbackQuery", callback_query_id=query)

    async def connect(self, link: Link) -> None:
        await self.me()
        if self.takes_webhooks(self.config):
            await self.call(
                "setWebhook",
                url=self.webhook_url,
                secret_token=self.webhook_token,
                allowed_updates=_UPDATES,
                max_connections=1,  # With more, messages overtake each other.
            )
            await link.ready()
            await asyncio.Future()
        await self.call("deleteWebhook")
        await link.ready()
        confirm: Values = {}
        while True:
            batch = await self.call(
                "getUpdates", timeout=POLL_SECONDS, allowed_updates=_UPDATES, **confirm
            )
            for update in batch:
                await link.store(partial(self.parse, update))
            # Ids start anywhere after an idle week, so an offset is used once and not kept.
            confirm = {"offset": batch[-1]["update_id"] + 1} if batch else {}

    async def send(self, post: Post) -> str:
        message = {**_where(post.place), "link_preview_options": {"is_disabled": True}}
        if post.place.message:
            quoted = {"message_id": int(post.place.message), "allow_sending_without_reply": True}
            message["reply_parameters"] = quoted
        if post.buttons:
            row = [{"text": label, "callback_data": command} for label, command in post.buttons]
            message["reply_markup"] = {"inline_keyboard": [row]}
        send = partial(self.call, "sendMessage", **message)
        try:
            sent = await send(text=post.part.markup, parse_mode="HTML")
        except ChannelError as error:
            if "entit" not in str(error).lower():  # "can't parse entities", ENTITIES_TOO_LONG
                raise
            sent = await send(text=post.part.plain)
        return str(sent["message_id"])

    async def download(self, file: File, max_bytes: int) -> bytes:
        path = (await self.call("getFile", file_id=file.ref)).get("file_path", "")
        return await self.get_file(
            self.api(f"file/bot{self.secret['bot_token']}/{path}"), max_bytes
        )

    def working(self, place: Place) -> AbstractAsyncContextManager[None]:
        return repeating(partial(self.call, "sendChatAction", action="typing", **_where(place)), 4)


def _where(place: Place) -> Values:
    chat = int(place.chat) if re.fullmatch(r"-?\d+", place.chat) else place.chat
    return {"chat_id": chat, **({"message_thread_id": int(place.thread)} if place.thread else {})}


CHANNEL = TelegramChannel
