"""The neutral format that every adapter reads and writes, and that transcripts are stored in."""

from typing import Any, Literal

from msgspec import Struct, field


class _Part(Struct, tag=str.lower, omit_defaults=True):
    pass


class Text(_Part):
    text: str
    extra: dict[str, Any] = {}  # Opaque to us, by adapter kind; replayed as it came.


class Image(_Part):
    media_type: str
    data: str  # Base64.
    name: str = ""


class Reasoning(_Part):
    """Stored and replayed where a provider needs it, but never part of the answer."""

    text: str
    extra: dict[str, Any] = {}


class ToolCall(_Part):
    id: str
    name: str
    arguments: dict[str, Any]
    problem: str = ""  # Why the arguments were unusable. Such a call is never run.
    extra: dict[str, Any] = {}


class ToolResult(_Part):
    call_id: str
    name: str
    text: str
    is_error: bool = False


Part = Text | Image | Reasoning | ToolCall | ToolResult


class Message(Struct):
    role: Literal["user", "assistant", "tool"]  # A tool message holds one result.
    parts: list[Part]

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class ToolSpec(Struct):
    name: str
    description: str
    schema: dict[str, Any]


class Request(Struct, kw_only=True):
    system: str
    messages: list[Message]
    tools: list[ToolSpec] = field(default_factory=list)
    max_output_tokens: int
    temperature: float | None = None


class Usage(Struct, omit_defaults=True):
    input_tokens: int = 0  # All of the input, cached or not.
    output_tokens: int = 0  # Reasoning included.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    estimated: bool = False

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


class Reply(Struct):
    message: Message
    usage: Usage | None  # None when the provider reported none.
    finish: Literal["stop", "length", "refusal"] = "stop"


class ModelError(Exception):
    """A failed model call. The message names the cause and the next step, and holds no secret."""

    def __init__(
        self,
        message: str,
        *,
        retryable: bool = False,
        retry_after: float | None = None,
        overflow: bool = False,
        billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after
        self.overflow = overflow  # The request does not fit the model's context.
        self.billed = billed  # The model had started to answer, so the attempt costs money.
