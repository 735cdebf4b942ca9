"""OpenAI's Chat Completions protocol, as Ollama, vLLM, llama.cpp, OpenRouter and DeepSeek speak it."""

from typing import Any

import msgspec
from msgspec import Struct

from monstrum.core.text import storable, storable_json
from monstrum.providers import messages as m
from monstrum.providers import quirks
from monstrum.providers.adapters import base, transcript
from monstrum.providers.models import Provider

KIND = "openai-compatible"
# What Gemini accepts in place of a signature, on a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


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
    total_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: int | None = None  # DeepSeek's name.


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


_chunks = msgspec.json.Decoder(_Chunk)


class Compatible(base.Adapter):
    label = "OpenAI-compatible (Ollama, vLLM, llama.cpp, OpenRouter, DeepSeek)"
    path = "chat/completions"

    def assembly(self, provider: Provider) -> base.Assembly:
        return _Assembly(provider)

    def amend(self, body: dict[str, Any], said: str) -> bool:
        calling = [message for message in body["messages"] if "tool_calls" in message]
        unreasoned = [message for message in calling if "reasoning_content" not in message]
        if "max_completion_tokens" in said and "max_tokens" in body:
            # Most servers know only the old name of the limit; a few accept only the new one.
            body["max_completion_tokens"] = body.pop("max_tokens")
        elif "reasoning_effort" in said and "tools" in body and "reasoning_effort" not in body:
            body["reasoning_effort"] = "none"  # Newer GPT models reason or call tools, not both.
        elif "reasoning_content" in said and unreasoned:
            for message in unreasoned:  # Calls that another model made.
                message["reasoning_content"] = ""
        elif "must alternate" in said:  # Some local models' chat templates.
            before, body["messages"] = body["messages"], _alternating(body["messages"])
            return body["messages"] != before
        else:
            return super().amend(body, said)
        return True

    def body(self, model: str, request: m.Request) -> dict[str, Any]:
        system = [{"role": "system", "content": request.system}] if request.system else []
        body: dict[str, Any] = {
            "model": model,
            "messages": [*system, *map(_message, request.messages)],
            "max_tokens": request.max_output_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if quirks.of(model).needs_signatures and "/" not in model.removeprefix("models/"):
            for message in body["messages"]:  # Of parallel calls, only the first is signed.
                if "tool_calls" in message:
                    message["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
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
            wire["content"] = _blocks(wire["content"] or [])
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
            arguments = msgspec.json.encode(transcript.arguments_of(part)).decode()
            function = {"name": transcript.name_of(part), "arguments": arguments}
            call = {"id": part.id, "type": "function", "function": function}
            wire.setdefault("tool_calls", []).append({**call, **part.extra.get(KIND, {})})
    return wire


def _alternating(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the texts of neighbours in one voice, and let the user speak first."""
    joined: list[dict[str, Any]] = []
    for message in messages:
        last = joined[-1] if joined else {"role": "system"}
        if message["role"] == "assistant" and last["role"] == "system":
            joined.append({"role": "user", "content": "(The conversation starts.)"})
        elif message["role"] == last["role"] in ("user", "assistant"):
            first, second = joined.pop()["content"], message["content"]
            if isinstance(first, str) and isinstance(second, str):
                message = {**message, "content": f"{first}\n\n{second}"}
            else:
                message = {**message, "content": [*_blocks(first), *_blocks(second)]}
        joined.append(message)
    return joined


def _blocks(content: str | list[Any]) -> list[Any]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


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
            raise base.broke_off(self.provider)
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
            arguments, cut = "".join(call.arguments), self.finish == "length"
            parts.append(base.tool_call(call_id, call.name, arguments, opaque, cut=cut))
            seen.add(call.id)
        finish: Any = {"length": "length", "content_filter": "refusal"}.get(self.finish, "stop")
        return m.Reply(m.Message("assistant", parts), self._usage(), finish)

    def _usage(self) -> m.Usage | None:
        usage = self.usage or _Usage()
        details = usage.prompt_tokens_details or _Details()
        # Gemini and xAI bill reasoning as output, but count it only in the total.
        beyond_input = (usage.total_tokens or 0) - (usage.prompt_tokens or 0)
        return base.usage(
            usage.prompt_tokens,
            max(usage.completion_tokens or 0, beyond_input if usage.prompt_tokens else 0),
            details.cached_tokens or usage.prompt_cache_hit_tokens,
            details.cache_write_tokens,
        )
