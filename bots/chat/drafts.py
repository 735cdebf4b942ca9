"""Text that is still being written. Finished paragraphs are drawn as Markdown, each only once."""

import re
from typing import Any

from bots.chat import pieces
from monstrum.core import live, markdown

_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)
_BLOCK = re.compile(r"\n\n(?=\S)")  # An indented line would continue a list.


class Draft:
    """A guess at where blocks end is good enough: the stored message replaces the draft."""

    def __init__(self) -> None:
        self.message: str | None = None
        self.tail = ""  # What the page shows as plain text.

    def add(self, event: live.Event) -> dict[str, Any] | None:
        """The frame for a delta. None while the page lacks the start of the message."""
        if event["whole"]:
            self.message, self.tail = event["message"], ""
        if self.message != event["message"]:
            return None
        frame = {
            "type": "delta",
            "turn": event["task"],
            "key": pieces.message_key(event["message"]),
            "whole": event["whole"],
            "text": event["text"],
        }
        searched = max(len(self.tail) - 2, 0)
        self.tail += event["text"]
        ends = [match.end() for match in _BLOCK.finditer(self.tail, searched)]
        if ends and len(_FENCE.findall(self.tail, 0, ends[-1])) % 2 == 0:
            done, self.tail = self.tail[: ends[-1]], self.tail[ends[-1] :]
            frame.update(html=markdown.render(done), tail=self.tail)
        return frame
