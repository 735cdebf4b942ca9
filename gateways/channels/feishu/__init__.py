"""Feishu and Lark, through a long connection or by webhook."""

import base64
import hashlib
import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.padding import PKCS7
from rest_framework import serializers

from gateways.channels.base import Channel, Link, Values, api_url, require_secrets
from gateways.channels.feishu import content
from gateways.channels.messages import (
    ChannelError,
    File,
    Incoming,
    Place,
    Post,
    Profile,
    Received,
    Rejected,
    decode,
    require_equal,
    require_fresh,
)
from monstrum.core.schema import Choice, Schema, Secret

_STALE_SECONDS = 8 * 3600  # Feishu's last retry comes after seven hours.
_BAD_TOKEN = {99991663, 99991664, 99991665, 99991666, 99991668}
_PASSING = {*_BAD_TOKEN, 99991400, 99991402, 230020, 230049, 11020, 11021}
_WITHDRAWN = 230011


class FeishuConfig(Schema):
    app_id = serializers.CharField(label="App ID", max_length=100, style={"placeholder": "cli_…"})
    mode = Choice(
        [("socket", "Long connection (no public URL needed)"), ("webhook", "Webhook")],
        required=False,
    )
    api_url = api_url("https://open.feishu.cn", "For Lark, use https://open.larksuite.com.")


class FeishuSecret(Schema):
    app_secret = Secret()
    encrypt_key = Secret(help_text="For a webhook.")
    verification_token = Secret(help_text="For a webhook.")


class FeishuChannel(Channel):
    key = "feishu"
    label = "Feishu"
    description = "Feishu or Lark chats, groups and topics, with cards for approvals."
    icon = "feather"
    order = 30
    config_schema, secret_schema = FeishuConfig, FeishuSecret
    guide = "gateways/guides/feishu.html"
    dialect = content.RichText()
    knows_emails = True

    _token, _token_expires, _me = "", 0.0, ""

    @classmethod
    def complete(cls, config: Values, secret: Values) -> Values:
        mode = config.get("mode") or ("webhook" if secret.get("encrypt_key") else "socket")
        more = ("encrypt_key", "verification_token") if mode == "webhook" else ()
        require_secrets(secret, "app_secret", *more)
        return {**config, "mode": mode}

    async def request(self, method: str, path: str, **options: Any) -> Values:
        reply, body = await self.fetch_json(method, path, **options)
        if (code := body.get("code")) == 0:
            return body
        facts: Values = {"permanent": False} if code in _PASSING else {}
        if (wait := reply.headers.get("x-ogw-ratelimit-reset", "")).isdecimal():
            facts["retry_after"] = float(wait)
        raise self.failure(code and f"{body.get('msg')} (code {code})", reply, code=code, **facts)

    async def authorization(self) -> dict[str, str]:
        if time.monotonic() >= self._token_expires:
            app = {"app_id": self.config["app_id"], "app_secret": self.secret["app_secret"]}
            path = "open-apis/auth/v3/tenant_access_token/internal"
            issued = await self.request("POST", path, json=app)
            self._token = issued["tenant_access_token"]
            self._token_expires = time.monotonic() + issued["expire"] - 300
        return {"Authorization": f"Bearer {self._token}"}

    async def call(self, method: str, path: str, **options: Any) -> Values:
        request = partial(self.request, method, f"open-apis/{path}", **options)
        try:
            return await request(headers=await self.authorization())
        except ChannelError as error:
            if error.code not in _BAD_TOKEN:
                raise
        self._token_expires = 0
        return await request(headers=await self.authorization())

    async def test(self) -> str:
        self._token_expires = 0
        return f"Connected as {(await self.call('GET', 'bot/v3/info'))['bot'].get('app_name')}."

    async def receive(self, headers: Mapping[str, str], body: bytes) -> Received:
        if signature := headers.get("x-lark-signature", ""):
            timestamp = headers.get("x-lark-request-timestamp", "")
            salt = timestamp + headers.get("x-lark-request-nonce", "") + self.secret["encrypt_key"]
            require_equal(signature, hashlib.sha256(salt.encode() + body).hexdigest(), "signature")
            if timestamp.isdecimal():  # It is signed, so nobody can dodge this by changing it.
                require_fresh(timestamp, _STALE_SECONDS)
            payload = self._decrypt(body)
        else:
            payload = self._unsigned_challenge(body)
        token = payload.get("header", payload).get("token") or ""
        require_equal(token, self.secret["verification_token"], "verification token")
        if payload.get("type") == "url_verification":
            return Received(answer={"challenge": payload["challenge"]})
        return Received(await self.parse(payload))

    def _unsigned_challenge(self, body: bytes) -> Values:
        """Every failure reads the same, or the answers would be an oracle for the padding."""
        with suppress(Exception):
            if (payload := self._decrypt(body))["type"] == "url_verification":
                return payload
        raise Rejected(401, "The signature is missing or wrong.")

    def _decrypt(self, body: bytes) -> Values:
        data = base64.b64decode(decode(body)["encrypt"])
        key = hashlib.sha256(self.secret["encrypt_key"].encode()).digest()
        cipher = Cipher(algorithms.AES(key), modes.CBC(data[:16])).decryptor()
        padding = PKCS7(128).unpadder()
        padded = cipher.update(data[16:]) + cipher.finalize()
        return decode(padding.update(padded) + padding.finalize())

    async def parse(self, payload: Values) -> list[Incoming]:
        header, event = payload.get("header", {}), payload.get("event", {})
        if header.get("event_type") == "card.action.trigger":
            return [content.press(event, header["event_id"])]
        if header.get("event_type") != "im.message.receive_v1":
            return []
        if event["message"].get("mentions") and not self._me:
            self._me = (await self.call("GET", "bot/v3/info"))["bot"]["open_id"]
        return content.messages(event, self._me)

    async def connect(self, link: Link) -> None:
        from gateways.channels.feishu.socket import hold  # It imports protobuf.

        await hold(self, link)

    async def send(self, post: Post) -> str:
        kind, body = (
            ("interactive", json.dumps(content.card(post), ensure_ascii=False))
            if post.buttons
            else ("post", post.part.markup)
        )
        message = {"msg_type": kind, "content": body, "uuid": post.nonce}
        if parent := post.place.message or post.place.thread:
            reply = {**message, "reply_in_thread": bool(post.place.thread)}
            try:
                sent = await self.call("POST", f"im/v1/messages/{quote(parent)}/reply", json=reply)
                return sent["data"]["message_id"]
            except ChannelError as error:
                if error.code != _WITHDRAWN:
                    raise
        message["receive_id"] = post.place.chat
        sent = await self.call("POST", "im/v1/messages?receive_id_type=chat_id", json=message)
        return sent["data"]["message_id"]

    async def profile(self, sender: str) -> Profile:
        found = await self.call("GET", f"contact/v3/users/{quote(sender)}?user_id_type=open_id")
        user = found.get("data", {}).get("user", {})
        return Profile(user.get("name", ""), user.get("enterprise_email", ""))

    async def chat_title(self, chat: str) -> str:
        return (
            (await self.call("GET", f"im/v1/chats/{quote(chat)}")).get("data", {}).get("name", "")
        )

    async def download(self, file: File, max_bytes: int) -> bytes:
        url = self.api(f"open-apis/im/v1/messages/{file.ref}")
        return await self.get_file(url, max_bytes, headers=await self.authorization())

    @asynccontextmanager
    async def working(self, place: Place) -> AsyncIterator[None]:
        path, added = f"im/v1/messages/{quote(place.message)}/reactions", {}
        with suppress(ChannelError):
            added = await self.call("POST", path, json={"reaction_type": {"emoji_type": "Typing"}})
        yield
        if reaction := added.get("data", {}).get("reaction_id"):
            with suppress(ChannelError):
                await self.call("DELETE", f"{path}/{quote(reaction)}")


CHANNEL = FeishuChannel
