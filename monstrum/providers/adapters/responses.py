"""OpenAI's Responses protocol. Nothing is stored at OpenAI, so reasoning travels encrypted."""

import hashlib
import re
from typing import Any

import msgspec
from msgspec import Struct

from monstrum.core.text import storable, storable_json
from monstrum.providers import messages as m
from monstrum.providers import quirks
from monstrum.providers.adapters import base, transcript
from monstrum.providers.models import Provider

KIND = "openai"

_NOT_FOR_CHAT = re.compile(
    "embedding|moderation|whisper|tts|dall-e|sora|image|audio|realtime|transcribe|search"
    "|instruct|davinci|babbage|computer-use"
)
_STATUSES = {"server_error": 500, "server_is_overloaded": 503, "rate_limit_exceeded": 429}


class Responses(base.Adapter):
    label = "OpenAI"
    path = "responses"
    default_url = "https://api.openai.com/v1"
    min_output_tokens = 16

    async def list_models(self, provider: Provider) -> list[str]:
        """Newest first. The first becomes the default, so the dearest kind comes last."""
        listed = await self.listing(provider)
        listed.sort(key=lambda model: ("-pro" in model.id, -(model.created or 0)))
        return [storable(model.id) for model in listed if not _NOT_FOR_CHAT.search(model.id)]

    def assembly(self, provider: Provider) -> base.Assembly:
        return _Assembly(provider)

    def body(self, model: str, request: m.Request) -> dict[str, Any]:
        messages = transcript.strict(request.messages)
        body: dict[str, Any] = {
            "model": model,
            "input": [item for message in messages for item in _items(message)],
            "max_output_tokens": request.max_output_tokens,
            "stream": True,
            "store": False,
        }
        if request.system:
            body["instructions"] = request.system
            # Requests that start alike should reach the machine that has their cache.
            body["prompt_cache_key"] = hashlib.sha256(request.system[:2000].encode()).hexdigest()
        if not quirks.of(model).never_reasons:
            body["include"] = ["reasoning.encrypted_content"]
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": transcript.object_schema(tool.schema),
                    "strict": False,  # Strict mode would make every optional argument required.
                }
                for tool in request.tools
            ]
        return body

    def amend(self, body: dict[str, Any], said: str) -> bool:
        if "encrypted content is not supported" in said:
            return body.pop("include", None) is not None
        return super().amend(body, said)


def _items(message: m.Message) -> list[dict[str, Any]]:
    if message.role == "user":
        return [{"role": "user", "content": [*filter(None, map(_content, message.parts))]}]
    items: list[dict[str, Any]] = []
    # An item's id ties it to the reasoning before it: send both, or neither.
    reasoned = any(isinstance(part, m.Reasoning) and KIND in part.extra for part in message.parts)
    for part in message.parts:
        own = getattr(part, "extra", {}).get(KIND, {})
        linked = {"id": own["id"]} if reasoned and own.get("id") else {}
        if isinstance(part, m.Reasoning) and own:
            items.append({"type": "reasoning", **own})
        elif isinstance(part, m.Text):
            item = {"type": "message", "role": "assistant", "content": part.text, **linked}
            if linked:
                text = {"type": "output_text", "text": part.text, "annotations": []}
                item.update(content=[text], status="completed")
            items.append({**item, **({"phase": own["phase"]} if own.get("phase") else {})})
        elif isinstance(part, m.ToolCall):
            arguments = msgspec.json.encode(transcript.arguments_of(part)).decode()
            call = {"call_id": part.id, "name": transcript.name_of(part), "arguments": arguments}
            items.append({"type": "function_call", **call, **linked})
        elif isinstance(part, m.ToolResult):
            result = {"call_id": part.call_id, "output": part.text}
            items.append({"type": "function_call_output", **result})
    return items


def _content(part: m.Part) -> dict[str, Any] | None:
    if isinstance(part, m.Image):
        url = f"data:{part.media_type};base64,{part.data}"
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_text", "text": part.text} if isinstance(part, m.Text) else None


class _Piece(Struct):
    text: str = ""
    refusal: str = ""


class _Item(Struct):
    type: str
    id: str | None = None
    content: list[_Piece] | None = None
    phase: str | None = None
    summary: list[_Piece] | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str = ""
    arguments: str = ""


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None


class _Problem(Struct):
    code: Any = None
    message: str = ""
    reason: str | None = None


class _Response(Struct):
    output: list[_Item] | None = None
    usage: _Usage | None = None
    error: _Problem | None = None
    incomplete_details: _Problem | None = None


class _Event(Struct):
    type: str = ""
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    error: _Problem | None = None
    code: Any = None
    message: Any = ""


_events = msgspec.json.Decoder(_Event)


class _Assembly:
    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.items: list[_Item] = []
        self.draft: list[str] = []  # Text whose item has not been closed.
        self.end: _Response | None = None

    def feed(self, data: bytes) -> str | None:
        if data == b"[DONE]":  # Some gateways add it.
            return None
        event = base.decode(data, _events)
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                self.draft.append(text := str(event.delta or ""))
                return text
            case "response.output_item.done" if event.item:
                self.items.append(event.item)
                if event.item.type == "message":
                    self.draft = []
            case "response.completed" | "response.incomplete":
                self.end = event.response or _Response()
            case "response.failed" | "error":
                nested = event.error or (event.response and event.response.error)
                problem = nested or _Problem(event.code, str(event.message))
                status = _STATUSES.get(str(problem.code), 400 if problem.code else 500)
                said = msgspec.json.encode({"error": problem}).decode()
                raise base.failure(self.provider, status, said)
        return None

    def reply(self) -> m.Reply:
        if not self.end:
            raise base.broke_off(self.provider)
        finish: Any = "stop"
        if stopped := self.end.incomplete_details:
            finish = "refusal" if stopped.reason == "content_filter" else "length"
        items = self.items or self.end.output or []
        parts = [part for item in items if (part := _part(item, finish))]
        if self.draft and (self.items or not items):
            parts.append(m.Text(storable("".join(self.draft))))
        usage = self.end.usage or _Usage()
        details = usage.input_tokens_details or _Details()
        cache = (details.cached_tokens, details.cache_write_tokens)
        counted = base.usage(usage.input_tokens, usage.output_tokens, *cache)
        return m.Reply(m.Message("assistant", parts), counted, finish)


def _part(item: _Item, finish: str) -> m.Part | None:
    if item.type == "message":
        text = "".join(piece.text or piece.refusal for piece in item.content or ())
        own = {KIND: {"id": item.id, "phase": item.phase}}
        return m.Text(storable(text), storable_json(own)) if text else None
    if item.type == "reasoning":
        texts = [piece.text for piece in item.summary or ()]
        replayed = {
            "id": item.id,
            "summary": [{"type": "summary_text", "text": text} for text in texts],
            "encrypted_content": item.encrypted_content,
        }
        shown = "\n\n".join(texts or [piece.text for piece in item.content or ()])
        extra = {KIND: replayed} if item.encrypted_content else {}
        return m.Reasoning(storable(shown), storable_json(extra))
    if item.type == "function_call" and finish != "refusal":
        own = {KIND: {"id": item.id}}
        cut = finish == "length"
        return base.tool_call(item.call_id or "", item.name, item.arguments, own, cut=cut)
    return None
