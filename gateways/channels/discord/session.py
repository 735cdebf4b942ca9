"""One connection to Discord's Gateway: identify or resume, beat, and read events."""

import re
import sys
from contextlib import AsyncExitStack, suppress
from enum import IntEnum
from functools import partial
from typing import TYPE_CHECKING, Any

from yarl import URL

from gateways.channels.base import Link, Values, repeating
from gateways.channels.messages import ChannelError, Incoming, decode, incoming
from monstrum.core import loop

if TYPE_CHECKING:
    from gateways.channels.discord import DiscordChannel

# Guilds, their messages and direct messages. Without the privileged intent for content, Discord
# still gives the text of direct messages and of mentions, which is all that the bot answers.
_INTENTS = 1 << 0 | 1 << 9 | 1 << 12
_KEEP_SESSION = 4000  # Closing with 1000 would end it.
_SESSION_OVER = (4007, 4009)
_FATAL = {
    4004: "Discord refused the bot token. Enter it again.",
    4010: "Discord refused the shard.",
    4011: "This bot is in so many servers that it needs sharding, which is not supported.",
    4012: "Discord no longer serves this version of its API.",
    4013: "Discord refused the intents.",
    4014: "The application may not use the intents that it asked for.",
}
_SPARE_IDENTIFIES = 20  # Using up the day's allowance would reset the bot's token.


class Op(IntEnum):
    DISPATCH = 0
    HEARTBEAT = 1
    IDENTIFY = 2
    RESUME = 6
    RECONNECT = 7
    INVALID_SESSION = 9
    HELLO = 10
    ACK = 11


class Session:
    socket: Any

    def __init__(self, channel: "DiscordChannel", link: Link) -> None:
        self.channel, self.link = channel, link
        self.state = dict(link.session)  # id, url, me and sequence, once there is a session.
        self.answered = True

    async def run(self) -> None:
        url = URL(self.state.get("url") or await self._fresh_url()) % {"v": 10, "encoding": "json"}
        async with AsyncExitStack() as stack:
            try:
                opening = self.channel.socket(str(url), _KEEP_SESSION)
                self.socket = await stack.enter_async_context(opening)
            except ChannelError:
                await self.link.remember({**self.state, "url": ""})  # Next, try the main address.
                raise
            async for frame in self.socket:
                event = decode(frame.data) if isinstance(frame.data, str) else {}
                match event.get("op"):
                    case Op.HELLO:
                        seconds = event["d"]["heartbeat_interval"] / 1000
                        await stack.enter_async_context(repeating(self._beat, seconds))
                        await self._introduce()
                    case Op.HEARTBEAT:
                        await self._send(Op.HEARTBEAT, self.state.get("sequence"))
                    case Op.ACK:
                        self.answered = True
                    case Op.DISPATCH:
                        await self._dispatch(event["t"], event["d"], event["s"])
                    case Op.RECONNECT | Op.INVALID_SESSION:
                        lost = event["op"] == Op.INVALID_SESSION and not event["d"]
                        return await self.link.remember({} if lost else self.state)
        code = self.socket.close_code
        await self.link.remember({} if code in (*_SESSION_OVER, *_FATAL) else self.state)
        if code in _FATAL:
            raise ChannelError(_FATAL[code], permanent=True)
        return None

    async def _fresh_url(self) -> str:
        found = await self.channel.call("GET", "gateway/bot")
        allowance = found.get("session_start_limit", {})
        if allowance.get("remaining", sys.maxsize) < _SPARE_IDENTIFIES:
            raise ChannelError(
                "This bot has used nearly all of the sessions that Discord allows in a day.",
                retry_after=allowance["reset_after"] / 1000,
            )
        return found["url"]

    async def _send(self, op: Op, data: Any) -> None:
        await self.socket.send_json({"op": op, "d": data})

    async def _beat(self) -> None:
        if not self.answered:
            await self.socket.close(code=_KEEP_SESSION)
        self.answered = False
        await self._send(Op.HEARTBEAT, self.state.get("sequence"))

    async def _introduce(self) -> None:
        token = {"token": self.channel.secret["bot_token"]}
        if "id" in self.state:
            place = {"session_id": self.state["id"], "seq": self.state["sequence"]}
            await self._send(Op.RESUME, {**token, **place})
        else:
            client = {"os": sys.platform, "browser": "monstrum", "device": "monstrum"}
            await self._send(Op.IDENTIFY, {**token, "intents": _INTENTS, "properties": client})

    async def _dispatch(self, name: str, data: Values, sequence: int) -> None:
        if name == "MESSAGE_CREATE":
            await self.link.store(partial(self._messages, data))
        elif name == "INTERACTION_CREATE":
            await self.link.store(partial(self._presses, data))
        elif name == "READY":
            url = data["resume_gateway_url"]
            self.state = {"id": data["session_id"], "url": url, "me": data["user"]["id"]}
        self.state["sequence"] = sequence
        if name in ("READY", "RESUMED"):
            await self.link.ready()
        # Whoever resumes from an older number is sent events again, which the inbox drops.
        if name == "READY" or sequence % 20 == 0:
            await self.link.remember(self.state)

    async def _messages(self, message: Values) -> list[Incoming]:
        author, me = message["author"], self.state["me"]
        # Types 0 and 19 are a plain message and a reply. The rest are Discord's own notes.
        if author.get("bot") or "webhook_id" in message or message.get("type", 0) not in (0, 19):
            return []
        names = {user["id"]: f"@{_name(user)}" for user in message.get("mentions", ())} | {me: ""}
        quoted = message.get("referenced_message") or {}
        text = re.sub(r"<@!?(\d+)>", lambda m: names.get(m[1], m[0]), message["content"])
        found = incoming(
            id=message["id"],
            chat=message["channel_id"],
            sender=author["id"],
            sender_name=_name(author),
            text=text.strip(),
            private="guild_id" not in message,
            addressed=any(user["id"] == me for user in message.get("mentions", ())),
            quotes=quoted.get("id"),
            files=[
                {"ref": a["url"], "name": a["filename"]} for a in message.get("attachments", ())
            ],
        )
        return [found] if message["content"] or found.files else []

    async def _presses(self, interaction: Values) -> list[Incoming]:
        if interaction["type"] != 3:  # A component of a message.
            return []
        loop.start(self._acknowledge(f"interactions/{interaction['id']}/{interaction['token']}"))
        user = interaction.get("user") or interaction["member"]["user"]
        press = incoming(
            id=interaction["id"],
            chat=interaction["channel_id"],
            sender=user["id"],
            sender_name=_name(user),
            text=interaction["data"]["custom_id"],
            private="guild_id" not in interaction,
            button=True,
        )
        return [press]

    async def _acknowledge(self, path: str) -> None:
        with suppress(ChannelError):
            await self.channel.call("POST", f"{path}/callback", json={"type": 6})


def _name(user: Values) -> str:
    return user.get("global_name") or user.get("username", "")
