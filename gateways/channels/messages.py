"""What passes between a channel and the pipeline."""

import hmac
import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from monstrum.core.text import storable_json

Id = Annotated[str, Meta(max_length=200)]


class File(Struct):
    ref: str  # Whatever the channel's `download` needs.
    name: str = "file"


class Incoming(Struct, kw_only=True, omit_defaults=True):
    """A person's message, or a press of a button."""

    id: Id  # The same on a redelivery, and unique in its chat.
    chat: Id
    sender: Id
    text: str = ""  # Without the mention of the bot.
    private: bool = False
    addressed: bool = False  # It mentions the bot, or replies to it.
    follow_up: bool = False  # It is addressed if the bot last answered this sender here.
    topic: Id = ""  # Which of the chat's conversations it belongs to.
    thread: Id = ""  # Where the answer goes.
    quotes: Id = ""  # The message that it replies to.
    sender_name: str = ""
    chat_title: str = ""
    files: list[File] = []
    tainted: bool = False  # Its sender did not write it.
    button: bool = False  # Then `text` is the button's command.
    single: bool = False  # It is a task of its own, in no conversation.
    sent_at: float = 0  # Needed where the platform keeps messages for an absent bot.

    @property
    def line(self) -> str:
        return f"{self.chat}/{self.topic}"

    @property
    def place(self) -> "Place":
        return Place(self.chat, self.thread, "" if self.button else self.id)


@dataclass(frozen=True)
class Place:
    chat: str
    thread: str = ""
    message: str = ""  # The one being answered.


@dataclass(frozen=True)
class Part:
    """As much of a text as one message holds."""

    markup: str
    plain: str


@dataclass(frozen=True)
class Post:
    place: Place
    part: Part
    nonce: str  # At most 25 characters, and the same on every try.
    kind: str = "reply"
    task: str = ""
    buttons: Sequence[Sequence[str]] = ()  # (label, command)


@dataclass(frozen=True)
class Profile:
    name: str = ""
    email: str = ""  # Only if the platform vouches for it.


@dataclass(frozen=True)
class Received:
    messages: Sequence[Incoming] = ()
    answer: dict[str, Any] = field(default_factory=dict)  # The acknowledgement's body.


class ChannelError(Exception):
    """The platform failed or refused. The message is for the gateway's administrator."""

    def __init__(
        self, message: str, *, permanent: bool = False, retry_after: float = 0, code: object = None
    ) -> None:
        super().__init__(message)
        self.permanent, self.retry_after, self.code = permanent, retry_after, code


class Rejected(Exception):
    """An inbound request is refused with this status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def parsing() -> Iterator[None]:
    """Inside, a payload of the wrong shape is refused instead of crashing its reader."""
    try:
        yield
    except msgspec.ValidationError as error:
        raise Rejected(400, f"The body is malformed: {error}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Rejected(400, "The body is not the JSON that this channel expects.") from None


def decode(body: bytes | str) -> dict[str, Any]:
    return msgspec.convert(storable_json(json.loads(body)), dict[str, Any])


def incoming(**fields: Any) -> Incoming:
    """An `Incoming` whose fields are checked. Those that are None are left out."""
    return msgspec.convert({k: v for k, v in fields.items() if v is not None}, Incoming)


def require_equal(given: str, expected: str, what: str) -> None:
    if not (expected and hmac.compare_digest(given.encode(), expected.encode())):
        raise Rejected(401, f"The {what} is missing or wrong.")


def require_fresh(timestamp: str, seconds: float) -> None:
    if not (timestamp.isdecimal() and abs(time.time() - float(timestamp)) <= seconds):
        raise Rejected(401, "The timestamp is missing, or too far from this server's clock.")
