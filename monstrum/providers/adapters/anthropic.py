"""Anthropic's Messages protocol."""

from typing import Any

import msgspec
from msgspec import Struct
from yarl import URL

from monstrum.core.text import storable, storable_json
from monstrum.providers import messages as m
from monstrum.providers import quirks
from monstrum.providers.adapters import base, transcript
from monstrum.providers.models import Provider

KIND = "anthropic"

_CACHED = {"cache_control": {"type": "ephemeral"}}
# Memories, summaries and changed grants all alter what came before a thinking block. The service
# then drops the blocks that no longer fit, instead of refusing the conversation for good.
_THINKING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}
_FINISHES: dict[str, Any] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class Anthropic(base.Adapter):
    label = "Anthropic (Claude)"
    path = "messages"
    default_url = "https://api.anthropic.com/v1"
    cache_factors = (0.1, 1.25)

    def root(self, provider: Provider) -> URL:
        """Anthropic's own SDKs take the address without /v1, so gateways document it that way."""
        url = URL(provider.base_url)
        path = url.path.rstrip("/").removesuffix("/v1")
        return url.with_path(f"{path}/v1", keep_query=True)

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}

    def headers_for(self, body: Any) -> dict[str, str]:
        return {"anthropic-beta": _BINDING_BETA} if body and "thinking" in body else {}

    async def list_models(self, provider: Provider) -> list[str]:
        return [storable(model.id) for model in await self.listing(provider, limit="1000")]

    def assembly(self, provider: Provider) -> base.Assembly:
        return _Assembly(provider)

    def body(self, model: str, request: m.Request) -> dict[str, Any]:
        turns = _turns(transcript.strict(request.messages))
        body: dict[str, Any] = {
            "model": model,
            "messages": turns,
            "max_tokens": request.max_output_tokens,
            "stream": True,
        }
        if request.system.strip():
            body["system"] = [{"type": "text", "text": request.system, **_CACHED}]
        if request.temperature is not None:
            body["temperature"] = min(request.temperature, 1)
        if quirks.of(model).binds_thinking:
            body["thinking"] = _THINKING
        tools = request.tools
        if not tools and (used := [call for each in request.messages for call in each.calls]):
            # Calls in the transcript need their tools declared, even when none is on offer.
            names = dict.fromkeys(map(transcript.name_of, used))
            tools = [m.ToolSpec(name, "No longer available.", {}) for name in names]
            body["tool_choice"] = {"type": "none"}
        if tools:
            body["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": transcript.object_schema(tool.schema),
                }
                for tool in tools
            ]
        if request.tools or len(turns) > 1:  # A lone question would pay for a cache nobody reads.
            # The last mark writes the cache. The one before it is where the last request wrote.
            for turn in turns[-1:-4:-2]:
                turn["content"][-1].update(_CACHED)
        return body


def _turns(messages: list[m.Message]) -> list[dict[str, Any]]:
    """Alternating turns. Tool results are the user's."""
    turns: list[dict[str, Any]] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += filter(None, map(_block, message.parts))
    return turns


def _block(part: m.Part) -> dict[str, Any] | None:
    match part:
        case m.Text():
            return {"type": "text", "text": part.text}
        case m.Image():
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            return {"type": "image", "source": source}
        case m.ToolCall():
            name, arguments = transcript.name_of(part), transcript.arguments_of(part)
            return {"type": "tool_use", "id": part.id, "name": name, "input": arguments}
        case m.ToolResult():
            result = {"content": part.text, "is_error": part.is_error}
            return {"type": "tool_result", "tool_use_id": part.call_id, **result}
        case m.Reasoning(extra={"anthropic": {"signature": signature}}):
            return {"type": "thinking", "thinking": part.text, "signature": signature}
        case m.Reasoning(extra={"anthropic": {"data": data}}):
            return {"type": "redacted_thinking", "data": data}
    return None


class _Block(Struct):
    type: str = ""
    text: str = ""
    thinking: str = ""
    signature: str = ""
    data: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    partial_json: str = ""
    stop_reason: str | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Start(Struct):
    usage: _Usage | None = None


class _Error(Struct):
    type: str = ""


class _Event(Struct):
    index: int = 0
    message: _Start | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    usage: _Usage | None = None
    error: _Error | None = None


class _Typed(Struct):
    type: str = ""


_types, _events = msgspec.json.Decoder(_Typed), msgspec.json.Decoder(_Event)
_KNOWN = {"message_start", "content_block_start", "content_block_delta", "message_delta", "error"}


class _Assembly:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.blocks: dict[int, list[_Block]] = {}  # Each block's start, then its deltas.
        self.counts: dict[str, int] = {}
        self.stop_reason = ""

    def feed(self, data: bytes) -> str | None:
        if base.decode(data, _types).type not in _KNOWN:  # A new kind may have any shape.
            return None
        event = base.decode(data, _events)
        if event.error:
            raise base.failure(self.provider, _STATUSES.get(event.error.type, 500), data.decode())
        if usage := event.usage or (event.message and event.message.usage):
            reported = msgspec.structs.asdict(usage).items()  # Cumulative: overwrite, never add.
            self.counts.update((name, count) for name, count in reported if count is not None)
        if not (piece := event.content_block or event.delta):
            return None
        if piece.stop_reason:
            self.stop_reason = piece.stop_reason
        elif piece.type:
            self.blocks.setdefault(event.index, []).append(piece)
        return piece.text

    def reply(self) -> m.Reply:
        if not self.stop_reason:
            raise base.broke_off(self.provider)
        finish = _FINISHES.get(self.stop_reason, "stop")
        parts = [part for pieces in self.blocks.values() if (part := _part(pieces, finish))]
        count = self.counts.get
        read, written = count("cache_read_input_tokens", 0), count("cache_creation_input_tokens", 0)
        given = count("input_tokens", 0) + read + written
        usage = base.usage(given, count("output_tokens"), read, written)
        return m.Reply(m.Message("assistant", parts), usage, finish)


def _part(pieces: list[_Block], finish: str) -> m.Part | None:
    def joined(field: str) -> str:
        return "".join(getattr(piece, field) for piece in pieces)

    first = pieces[0]
    if first.type == "text" and (text := joined("text")):
        return m.Text(storable(text))
    if first.type == "thinking":
        signed = {KIND: {"signature": storable(joined("signature"))}} if joined("signature") else {}
        return m.Reasoning(storable(joined("thinking")), signed)
    if first.type == "redacted_thinking":
        return m.Reasoning("", storable_json({KIND: {"data": first.data}}))
    if first.type == "tool_use" and finish != "refusal":
        whole = msgspec.json.encode(first.input).decode() if first.input else ""
        arguments = joined("partial_json") or whole
        return base.tool_call(first.id, first.name, arguments, cut=finish == "length")
    return None
