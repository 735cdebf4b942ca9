"""The console's chat socket."""

import asyncio
from contextlib import AsyncExitStack, suppress
from typing import Any
from urllib.parse import parse_qsl

from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.http import Http404
from django.shortcuts import get_object_or_404

from bots.access import get_bot
from bots.chat import turns
from bots.history.access import visible_conversations
from bots.history.models import Conversation
from bots.models import Bot
from bots.runtime import conversations, hooks, tasks
from monstrum.core import live
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.errors import Invalid, Refused, flatten
from monstrum.workspaces.access import actor_by_id

FORBIDDEN = 4403


class ChatConsumer(AsyncJsonWebsocketConsumer):
    """Takes {"type": "send", "text"} and {"type": "stop"}. Sends turns, deltas and errors."""

    channel_layer_alias = ""  # Events come through `core.live`.
    conversation: Conversation | None = None

    async def connect(self) -> None:
        self.cleanup = AsyncExitStack()
        self.events: asyncio.Queue[live.Event] = asyncio.Queue()
        self.route = self.scope["url_route"]["kwargs"]
        wanted = dict(parse_qsl(self.scope["query_string"].decode())).get("conversation")
        try:
            self.conversation = await db(self._find, wanted)
        except (Http404, ValidationError):
            await self.close(FORBIDDEN)
            return
        await self.accept()
        self.cleanup.callback(asyncio.create_task(self._forward()).cancel)
        if self.conversation:
            await self._follow(self.conversation)

    async def disconnect(self, code: int) -> None:
        await self.cleanup.aclose()

    async def receive_json(self, content: Any, **kwargs: Any) -> None:
        try:
            if content["type"] == "stop":
                await db(self._stop)
            elif content["type"] == "send":
                conversation = await db(self._submit, str(content["text"]))
                await self.send_json({"type": "accepted", "conversation": str(conversation.pk)})
                if self.conversation is None:
                    self.conversation = conversation
                    await self._follow(conversation)
        except (Invalid, Refused) as error:
            await self.send_json(
                {"type": "error", "text": " ".join(t for _, t in flatten(error.detail))}
            )
        except (Http404, PermissionDenied):
            await self.close(FORBIDDEN)
        except (KeyError, TypeError):
            await self.send_json({"type": "error", "text": "The message was not understood."})

    async def _follow(self, conversation: Conversation) -> None:
        listening = live.listen(hooks.topic(conversation.pk), self.events.put_nowait)
        await self.cleanup.enter_async_context(listening)
        self.events.put_nowait({"type": "changed", "task": None})

    async def _forward(self) -> None:
        writing = None  # The message whose text the page has from its start.
        with suppress(Http404):
            while event := await self.events.get():
                if event["type"] == "delta":
                    writing = event["message"] if event["whole"] else writing
                    if writing == event["message"]:
                        await self.send_json(event)
                    continue
                for turn in await db(self._turns, event["task"]):
                    await self.send_json(turn)
                    if turn["active"] and event["task"] is None:
                        live.emit(hooks.RUNS_TOPIC, {"type": "replay", "task": turn["task"]})
        await self.close(FORBIDDEN)

    def _access(self) -> tuple[Actor, Bot]:
        """Checked again for every message, so that a revocation reaches an open socket."""
        if not (actor := actor_by_id(self.scope["user"].pk, self.route["workspace"])):
            raise Http404
        return actor, get_bot(actor, self.route["slug"])

    def _find(self, conversation_id: str | None) -> Conversation | None:
        actor, bot = self._access()
        mine = visible_conversations(actor).filter(bot=bot, user=actor.user_id, source="chat")
        return get_object_or_404(mine, pk=conversation_id) if conversation_id else None

    @transaction.atomic
    def _submit(self, text: str) -> Conversation:
        actor, bot = self._access()
        conversation = self.conversation or conversations.start(actor=actor, bot=bot, source="chat")
        tasks.submit(
            actor=actor,
            bot=bot,
            instruction=text,
            source="chat",
            conversation=conversation,
            launch="here",
        )
        return conversation

    def _stop(self) -> None:
        actor, _ = self._access()
        for task in self.conversation.tasks.filter(finished_at=None) if self.conversation else ():
            tasks.cancel(actor=actor, task=task)

    def _turns(self, task_id: str | None) -> list[dict[str, Any]]:
        self._access()
        assert self.conversation
        rows = self.conversation.tasks.order_by("id").prefetch_related("messages")
        return turns.render(rows.filter(pk=task_id) if task_id else rows)
