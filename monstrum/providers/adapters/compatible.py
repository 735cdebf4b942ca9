"""OpenAI's Chat Completions protocol, as Ollama, vLLM, llama.cpp, OpenRouter and DeepSeek speak it."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from monstrum.core import outbound
from monstrum.core.text import storable, storable_json
from monstrum.providers import messages as m
from monstrum.providers.adapters import base
from monstrum.providers.models import Provider

KIND = "openai-compatible"


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Any] | None = None


class _Delta(Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Any] | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's name.


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class _Listed(Struct):
    id: str


class _Listing(Struct):
    data: list[_Listed] | None


_chunks = msgspec.json.Decoder(_Chunk)


class Compatible(base.Adapter):
    label = "OpenAI-compatible (Ollama, vLLM, llama.cpp, OpenRouter, DeepSeek)"

    async def list_models(self, provider: Provider) -> list[str]:
        async with self.exchange(provider, "models") as response:
            listing = msgspec.json.decode(await outbound.read(response), type=_Listing)
        return [storable(model.id) for model in listing.data or []]

    async def stream(
        self, provider: Provider, model: str, request: m.Request, on_text: base.OnText
    ) -> m.Reply:
        body = self.body(model, request)
        try:
            return await self._attempt(provider, body, on_text)
        except m.ModelError as error:
            # Most servers know only the old name of the limit; a few accept only the new one.
            if error.billed or error.overflow or "max_completion_tokens" not in str(error):
                raise
        body["max_completion_tokens"] = body.pop("max_tokens")
        return await self._attempt(provider, body, on_text)

    async def _attempt(self, provider: Provider, body: Any, on_text: base.OnText) -> m.Reply:
        assembly = _Assembly(provider)
        async with self.exchange(provider, "chat/completions", body) as response:
            await base.read_events(response, assembly.feed, on_text)
            return assembly.reply()

    def body(self, model: str, request: m.Request) -> dict[str, Any]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: dict[str, Any] = {
            "model": model,
            "messages": [*system, *map(_message, request.messages)],
            "max_tokens": request.max_output_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if request.temperature is not None:
            body["temperature"] = request.temperature
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": t.name,
                        "description": t.description,
                        "parameters": t.schema,
                    },
                }
                for t in request.tools
            ]
        return body


def _message(message: m.Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.text}
    for part in message.parts:
        if isinstance(part, m.ToolResult):
            wire.update(content=part.text, tool_call_id=part.call_id)
        elif isinstance(part, m.Image):
            if isinstance(wire["content"], str):
                wire["content"] = [{"type": "text", "text": wire["content"]}]
            url = f"data:{part.media_type};base64,{part.data}"
            wire["content"].append({"type": "image_url", "image_url": {"url": url}})
        elif isinstance(part, m.Reasoning) and message.calls and KIND in part.extra:
            # Providers need reasoning back beside a call, under the name that they sent it with.
            extra = part.extra[KIND]
            if extra["field"]:
                wire[extra["field"]] = part.text
            if extra["details"]:
                wire["reasoning_details"] = extra["details"]
        elif isinstance(part, m.ToolCall):
            name = re.sub(r"[^A-Za-z0-9_-]", "_", part.name)[:64] or "unnamed"
            function = {"name": name, "arguments": msgspec.json.encode(part.arguments).decode()}
            call = {"id": part.id, "type": "function", "function": function}
            wire.setdefault("tool_calls", []).append({**call, **part.extra.get(KIND, {})})
    return wire


class _OpenCall(Struct):
    id: str
    name: str = ""
    arguments: list[str] = []
    extra_content: dict[str, Any] = {}


class _Assembly:
    """Builds a reply from a stream's chunks."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.reasoning_field = ""
        self.reasoning_details: list[Any] = []
        self.calls: list[_OpenCall] = []
        self.by_index: dict[int, _OpenCall] = {}
        self.usage: _Usage | None = None
        self.finish = ""

    def feed(self, data: bytes) -> str | None:
        if data == b"[DONE]":
            self.finish = self.finish or "stop"
            return None
        chunk = base.decode(data, _chunks)
        if chunk.error:
            code = chunk.error.get("code") if isinstance(chunk.error, dict) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else 500
            raise base.failure(self.provider, status, data.decode())
        self.usage = chunk.usage or self.usage
        if not chunk.choices:
            return None
        choice = chunk.choices[0]
        self.finish = choice.finish_reason or self.finish
        if not (delta := choice.delta):
            return None
        if thought := delta.reasoning_content or delta.reasoning:
            self.reasoning.append(thought)
            self.reasoning_field = "reasoning_content" if delta.reasoning_content else "reasoning"
        self.reasoning_details += delta.reasoning_details or ()
        for fragment in delta.tool_calls or ():
            self._add(fragment)
        if text := delta.content or delta.refusal:
            self.text.append(text)
        return text

    def _add(self, fragment: _CallDelta) -> None:
        function = fragment.function or _Function()
        if fragment.index is not None:
            call = self.by_index.get(fragment.index)
        else:
            earlier = (call for call in reversed(self.calls) if fragment.id in (None, "", call.id))
            call = next(earlier, None)
        # Some servers give every call the index 0: only a new id tells them apart.
        if call is None or (fragment.id and call.id and fragment.id != call.id and function.name):
            self.calls.append(call := _OpenCall(fragment.id or ""))
        if fragment.index is not None:
            self.by_index[fragment.index] = call
        call.id = call.id or fragment.id or ""
        if function.name and function.name != call.name:
            call.name += function.name
        if isinstance(arguments := function.arguments, dict):
            arguments = msgspec.json.encode(arguments).decode()
        call.arguments.append(arguments or "")
        call.extra_content.update(fragment.extra_content or {})

    def reply(self) -> m.Reply:
        if self.finish in ("", "error"):
            raise m.ModelError(
                f"The provider {self.provider} broke off its answer. Try again.", retryable=True
            )
        parts: list[m.Part] = []
        if self.reasoning or self.reasoning_details:
            extra = {
                "field": self.reasoning_field,
                "details": storable_json(self.reasoning_details),
            }
            parts.append(m.Reasoning(storable("".join(self.reasoning)), {KIND: extra}))
        if self.text:
            parts.append(m.Text(storable("".join(self.text))))
        seen = set()
        for call in self.calls:
            opaque = {KIND: {"extra_content": call.extra_content}} if call.extra_content else {}
            call_id = "" if call.id in seen else call.id
            parts.append(base.tool_call(call_id, call.name, "".join(call.arguments), opaque))
            seen.add(call.id)
        finish: Any = {"length": "length", "content_filter": "refusal"}.get(self.finish, "stop")
        return m.Reply(m.Message("assistant", parts), self._usage(), finish)

    def _usage(self) -> m.Usage | None:
        usage = self.usage
        if not usage or not (usage.prompt_tokens or usage.completion_tokens):
            return None
        details = usage.prompt_tokens_details or _Details()
        counts = (
            usage.prompt_tokens,
            usage.completion_tokens,
            details.cached_tokens or usage.prompt_cache_hit_tokens,
            details.cache_write_tokens,
        )
        return m.Usage(*(min(max(count or 0, 0), 10**9) for count in counts))  # type: ignore[arg-type]
