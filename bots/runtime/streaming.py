"""Takes the model's text to whoever watches."""

import os
import re
from collections.abc import Awaitable, Callable

from bots.runtime import hooks
from bots.runtime.state import Ask, Run
from monstrum.core import live

OnText = Callable[[str], Awaitable[None]]


class Broadcast:
    """For pages, which can replace what they show."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.topic = hooks.topic(run.conversation.pk)

    async def add(self, ask: Ask, piece: str) -> None:
        self._send(ask, piece, whole=len(ask.text) == 1)

    def replay(self) -> None:
        if (ask := self.run.asking) and ask.text and ask.purpose == "answer":
            self._send(ask, "".join(ask.text), whole=True)

    def _send(self, ask: Ask, text: str, whole: bool) -> None:
        event = {"type": "delta", "task": str(self.run.task.pk), "message": str(ask.message_id)}
        live.emit(self.topic, {**event, "text": text, "whole": whole})


class AppendOnly(Broadcast):
    """For a client that cannot take text back: a retry skips what it has already been sent."""

    def __init__(self, run: Run, send: OnText) -> None:
        super().__init__(run)
        self.send = send
        self.ask: Ask | None = None
        self.sent = ""  # By earlier attempts at this message, while the present one repeats it.

    async def add(self, ask: Ask, piece: str) -> None:
        if self.ask is not ask:
            if self.ask and self.ask.message_id == ask.message_id:
                self.sent = self.sent or "".join(self.ask.text)
            elif self.ask:
                self.sent, piece = "", "\n\n" + piece
            self.ask = ask
        if self.sent:
            text = "".join(ask.text)
            if self.sent.startswith(text):
                return
            if text.startswith(self.sent):
                piece = text[len(self.sent) :]
            else:  # The retry says something else: go on from the sentence where they part.
                common = os.path.commonprefix([self.sent, text])
                starts = [match.end() for match in re.finditer(r"[.!?]\s|[\n。]", common)]
                piece = "\n\n" + text[starts[-1] if starts else 0 :]
            self.sent = ""
        await self.send(piece)
