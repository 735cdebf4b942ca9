"""What the console's chat socket and the visitors' have in common. docs/chat.md has the frames."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any
from uuid import UUID

import msgspec
from channels.consumer import get_handler_name
from channels.generic.websocket import AsyncWebsocketConsumer
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404
from msgspec import Struct

from bots.chat.drafts import Draft
from bots.chat.following import Follower, Frame
from bots.history.models import Conversation, Task
from bots.models import Bot
from bots.runtime import hooks
from monstrum.core import live
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.errors import Invalid, Refused, flatten
from monstrum.core.ids import new_id

logger = logging.getLogger(__name__)

FORBIDDEN = 4403
ACCESS_TOPIC = "access"
RECHECK_SECONDS = 5  # Events may be lost, and a management command may have no way to send one.
POLL_SECONDS = 10
GATHER_SECONDS = 0.15  # The steps of a run that follow this closely are drawn together.

_encoder = msgspec.json.Encoder(enc_hook=str.__str__)  # For subclasses, such as SafeString.


class Command(Struct):
    type: str
    conversation: str | None = None
    text: str = ""
    model: dict[str, str] | None = None
    id: UUID | None = None  # Of a turn or an approval.
    approve: bool = False
    for_conversation: bool = False


class Revoked(Exception):
    pass


class ChatSocket(AsyncWebsocketConsumer):
    """Subclasses say who is talking. Their synchronous methods run on a database thread."""

    channel_layer_alias = ""  # Events come through `core.live`.
    details: bool  # Whether the reader may see tools, plans and errors.
    actor: Actor
    bot: Bot
    follower: Follower | None = None

    def authorize(self) -> None:
        """Set `actor` and `bot` as they are now, or raise `Http404`."""
        raise NotImplementedError

    def find(self, handle: str) -> Conversation | None:
        raise NotImplementedError

    def handle_of(self, conversation: Conversation) -> str:
        """What the page keeps in order to open the conversation again."""
        return str(conversation.pk)

    def admit(self, command: Command) -> None:
        """May refuse a command before anything else is done for it."""

    def start(self, conversation_id: UUID) -> Conversation:
        raise NotImplementedError

    def submit(self, conversation: Conversation, command: Command) -> Task:
        raise NotImplementedError

    def act(self, conversation: Conversation, command: Command) -> None:
        """Any other command. What it changes comes back as live events."""
        raise Invalid("The message was not understood.")

    async def __call__(self, *args: Any, **kwargs: Any) -> None:
        async with AsyncExitStack() as self.cleanup, AsyncExitStack() as self.subscription:
            await super().__call__(*args, **kwargs)

    async def dispatch(self, message: Any) -> None:
        # Channels would visit a thread for each frame, to close connections that `db` never keeps.
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        self.route = self.scope["url_route"]["kwargs"]
        self.events: asyncio.Queue[live.Event] = asyncio.Queue()
        self.turn = asyncio.Lock()
        self.draft, self.closed = Draft(), False
        self.redraws: dict[str, asyncio.TimerHandle] = {}
        self.cleanup.callback(self._forget_redraws)
        await self.cleanup.enter_async_context(
            live.listen(ACCESS_TOPIC, lambda event: self.events.put_nowait({"type": "access"}))
        )
        try:
            await db(self._check)
        except Revoked:
            self.closed = True
            await self.close(FORBIDDEN)
            return
        await self.accept()
        self.cleanup.callback(asyncio.create_task(self._forward()).cancel)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        await self._in_turn(self._obey, text_data or "")

    async def _forward(self) -> None:
        while True:
            await self._in_turn(self._relay, await self.events.get())

    async def _in_turn(self, work: Callable[[Any], Awaitable[None]], given: Any) -> None:
        async with self.turn:
            if self.closed:
                return
            try:
                await work(given)
            except (Invalid, Refused) as error:
                await self._error(" ".join(text for _, text in flatten(error.detail)))
            except PermissionDenied as error:
                await self._error(str(error))
            except Http404:
                await self._error("That is no longer there. Reload the page.")
            except Revoked:
                self.closed = True
                await self.close(FORBIDDEN)
            except Exception:
                logger.exception("A chat socket failed")
                self.closed = True
                await self.close(4500)  # The page connects again, and reads what is stored.

    async def _obey(self, text: str) -> None:
        try:
            command = msgspec.json.decode(text, type=Command)
        except (msgspec.MsgspecError, RecursionError):
            raise Invalid("The message was not understood.") from None
        if command.type == "open":
            await self._open(command)
        elif command.type == "send":
            await self._say(command)
        elif not (follower := self.follower):
            raise Invalid("Open a conversation first.")
        elif command.type == "earlier":
            await self._show_page(await self._allowed(command, follower.page, command.id))
        else:
            await self._allowed(command, self.act, follower.conversation, command)

    async def _open(self, command: Command) -> None:
        self.follower = None
        await self._follow(None)
        if command.conversation is None:
            return
        if not (conversation := await self._allowed(command, self.find, command.conversation)):
            await self._send({"type": "missing"})
            return
        await self._follow(conversation.pk)
        self.follower = Follower(conversation, self.actor, details=self.details)
        await self._show_page(await db(self.follower.page))

    async def _say(self, command: Command) -> None:
        conversation_id = self.follower.conversation.pk if self.follower else new_id()
        if not self.follower:
            await self._follow(conversation_id)  # Before the run can say its first word.

        def store() -> list[Frame]:
            follower = self.follower
            with transaction.atomic():
                conversation = follower.conversation if follower else self.start(conversation_id)
                task = self.submit(conversation, command)
            if not follower:
                follower = self.follower = Follower(conversation, self.actor, details=self.details)
            accepted = {"type": "accepted", "conversation": self.handle_of(conversation)}
            return [accepted, follower.submitted(task)]

        for frame in await self._allowed(command, store):
            await self._send(frame)

    async def _follow(self, conversation_id: UUID | None) -> None:
        await self.subscription.aclose()
        self._forget_redraws()
        while not self.events.empty():
            if self.events.get_nowait()["type"] == "access":
                self.checked_at = -float("inf")
        if conversation_id:
            listening = live.listen(hooks.topic(conversation_id), self.events.put_nowait)
            await self.subscription.enter_async_context(listening)

    async def _relay(self, event: live.Event) -> None:
        kind, task_id = event["type"], event.get("task")
        if kind == "access" or time.monotonic() - self.checked_at > RECHECK_SECONDS:
            await db(self._check)
        if not (follower := self.follower):
            return
        if kind == "delta":
            await self._send(self.draft.add(event))
        elif kind == "ended":
            await self._send({"type": "ended"})
        elif kind == "access":  # Who may approve can have changed.
            for each in follower.active:
                self._redraw_in(GATHER_SECONDS, each)
        elif kind == "changed" and not task_id:
            for frame in await db(follower.notes):
                await self._send(frame)
        elif kind == "changed":
            await self._changed(follower, event["task"], event["status"], event.get("asks", False))

    async def _changed(self, follower: Follower, task_id: str, status: str, asks: bool) -> None:
        if status in ("pending", "running") and not asks:
            expected = follower.expected(task_id, status)
            self._redraw_in(POLL_SECONDS if expected else GATHER_SECONDS, task_id)
            return
        if timer := self.redraws.pop(task_id, None):
            timer.cancel()
        await self._send(await db(follower.changed, task_id, asks=asks))
        if task_id in follower.active:
            self._redraw_in(POLL_SECONDS, task_id)

    async def _show_page(self, frame: Frame) -> None:
        await self._send(frame)
        for task_id in self.follower.active if self.follower else ():
            live.emit(hooks.RUNS_TOPIC, {"type": "replay", "task": task_id})
            self._redraw_in(POLL_SECONDS, task_id)

    def _redraw_in(self, seconds: float, task_id: str) -> None:
        loop, timer = asyncio.get_running_loop(), self.redraws.get(task_id)
        if timer and timer.when() <= loop.time() + seconds:
            return
        if timer:
            timer.cancel()
        event = {"type": "changed", "task": task_id, "status": ""}
        self.redraws[task_id] = loop.call_later(seconds, self.events.put_nowait, event)

    def _forget_redraws(self) -> None:
        while self.redraws:
            self.redraws.popitem()[1].cancel()

    async def _allowed(self, command: Command, work: Callable[..., Any], *args: Any) -> Any:
        def checked() -> Any:
            self._check()
            self.admit(command)
            return work(*args)

        return await db(checked)

    def _check(self) -> None:
        try:
            self.authorize()
        except Http404:
            raise Revoked from None
        self.checked_at = time.monotonic()
        if self.follower:
            self.follower.actor = self.actor

    async def _error(self, text: str) -> None:
        await self._send({"type": "error", "text": text})

    async def _send(self, frame: Frame | None) -> None:
        if frame:
            await self.send(_encoder.encode(frame).decode())
