"""Loopback stand-ins for the four protocols. Each checks requests against the types of the
vendor's SDK and its documented rules, and each event that it sends against the SDK's types."""

import hashlib
import json
import re
import types
import typing
from collections import abc
from dataclasses import dataclass, field
from functools import cache

import typing_extensions
from aiohttp import web
from pydantic import TypeAdapter

from tests.support.helpers import WebApp

KEY = "sk-contract-0123456789"
hints = cache(lambda kind: typing.get_type_hints(kind, include_extras=True))
oracle = cache(TypeAdapter)


@dataclass
class Answer:
    """1,000 tokens in, 600 of them from the cache; 50 out, 20 of them reasoning."""

    text: str = ""
    calls: list = field(default_factory=list)  # (name, the arguments as written)
    thought: str = ""
    cut: bool = False  # By the output limit.
    breaks: str = ""  # "connection" or "overloaded", after the first piece of text.


def conforms(value, kind):
    """Unlike pydantic, this looks inside `Iterable` and refuses keys that the SDK does not know."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Annotated, typing.Required, typing.NotRequired):
        return conforms(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(kind):
        known = hints(kind)
        required = {k for k, each in known.items() if typing.get_origin(each) is typing.Required}
        fits = isinstance(value, dict) and required <= value.keys() <= known.keys()
        return fits and all(conforms(item, known[key]) for key, item in value.items())
    if origin is dict:
        return isinstance(value, dict)
    if origin in (list, abc.Iterable, abc.Sequence):
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    return isinstance(value, int | float if kind is float else origin or kind)


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


class Vendor:
    """`script` queues an `Answer` or a (status, message) for each request."""

    root = "/v1"

    def __init__(self):
        self.queue, self.requests, self.refused, self.signed = [], [], [], {}
        app = web.Application()
        app.router.add_post(f"{self.root}/{self.path}", self._answer)
        app.router.add_get(f"{self.root}/models", self._models)
        self.app = WebApp(app)
        self.url = self.app.url + self.root

    def script(self, *answers):
        self.queue += answers

    def authorised(self, headers):
        return headers.get("Authorization") == f"Bearer {KEY}"

    def sign(self, body):
        signature = f"signature-{len(self.requests)}-of-{body['model']}"
        self.signed[signature] = body["model"]
        return signature

    def error(self, status, message):
        return web.json_response({"error": {"message": message}}, status=status)

    async def _models(self, request):
        if not self.authorised(request.headers):
            return self.error(401, "Bad key")
        return web.json_response({"data": [{"id": name} for name in self.offered]})

    async def _answer(self, request):
        self.requests.append(body := await request.json())
        if not self.authorised(request.headers):
            return self.error(401, f"Bad key: {list(request.headers.values())}")
        try:
            self.check(json.loads(json.dumps(body)), request.headers)
        except AssertionError as error:
            self.refused.append(str(error))
            return self.error(400, str(error))
        answer = self.queue.pop(0) if self.queue else Answer("Done.")
        if isinstance(answer, tuple):
            return self.error(*answer)
        events = list(self.events(answer, body))
        if answer.breaks:
            first = json.dumps(halves(answer.text)[0])
            events = events[: 1 + next(n for n, e in enumerate(events) if first in json.dumps(e))]
            events += [self.overloaded] if answer.breaks == "overloaded" else []
        lines = [e if isinstance(e, str) else json.dumps(e) for e in events]
        text = "".join(f"event: any\r\ndata: {line}\r\n\r\n" for line in lines)
        return web.Response(text=text, content_type="text/event-stream")


class ChatCompletions(Vendor):
    kind, path, model = "openai-compatible", "chat/completions", "qwen3"
    offered = ("qwen3",)
    too_long = "This model's maximum context length is 8192 tokens."
    overloaded = {"error": {"code": 503, "message": "Overloaded"}}

    def check(self, body, headers):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        for message in body["messages"]:
            self.check_message(message, body)
        assert conforms(body, CompletionCreateParamsStreaming), "not the SDK's shape"
        calls = [c["id"] for m in body["messages"] for c in m.get("tool_calls", ())]
        assert calls == [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]

    def check_message(self, message, body):
        if thought := message.pop("reasoning_content", None):
            assert self.signed[thought.split()[-1]] == body["model"], "another model's reasoning"

    def deltas(self, answer, body):
        if answer.thought:
            yield {"reasoning_content": f"{answer.thought} {self.sign(body)}"}
        yield from ({"content": piece} for piece in halves(answer.text))
        for index, (name, arguments) in enumerate(answer.calls):
            call = {"index": index, "id": f"functions.{name}:{index}", "function": {"name": name}}
            yield {"tool_calls": [call]}
            for piece in halves(arguments):
                yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}

    def events(self, answer, body, written=50):
        from openai.types.chat import ChatCompletionChunk

        frame = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
        finish = "length" if answer.cut else "stop"
        usage = {"prompt_tokens": 1000, "completion_tokens": written, "total_tokens": 1050}
        for chunk in (
            *({"choices": [{"index": 0, "delta": each}]} for each in self.deltas(answer, body)),
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": {**usage, "prompt_tokens_details": {"cached_tokens": 600}}},
        ):
            oracle(ChatCompletionChunk).validate_python(chunk := {**frame, **chunk})
            yield chunk
        yield "[DONE]"


class Gemini(ChatCompletions):
    kind, root, model = "gemini", "/v1beta/openai", "gemini-3.5-flash"
    offered = ("models/gemini-embedding-001", "models/gemini-3.5-flash")
    too_long = "The input token count exceeds the maximum number of tokens allowed (1048576)."

    def error(self, status, message):
        return web.json_response([{"error": {"code": status, "message": message}}], status=status)

    def check(self, body, headers):
        super().check(body, headers)
        assert body["max_tokens"] <= 65_536
        assert all(re.match("[A-Za-z_]", t["function"]["name"]) for t in body.get("tools", ()))

    def check_message(self, message, body):
        assert message.get("content") != ""
        for index, call in enumerate(message.get("tool_calls", ())):
            signature = call.pop("extra_content", {}).get("google", {}).get("thought_signature")
            if index == 0 and signature != "skip_thought_signature_validator":
                assert self.signed.get(signature) == body["model"], "Corrupted thought signature."

    def deltas(self, answer, body):
        yield from ({"content": piece} for piece in halves(answer.text))
        for index, (name, arguments) in enumerate(answer.calls):
            call = {"index": 0, "id": f"call-{len(self.requests)}-{index}"}
            yield {"tool_calls": [{**call, "function": {"name": name, "arguments": arguments}}]}
            if index == 0:
                signed = {"google": {"thought_signature": self.sign(body)}}
                yield {"tool_calls": [{"index": 0, "extra_content": signed}]}

    def events(self, answer, body):
        return super().events(answer, body, written=30)


class Responses(Vendor):
    kind, path, model = "openai", "responses", "gpt-5.5"
    offered = ("whisper-1", "gpt-5.5", "text-embedding-3-small")
    too_long = "Your input exceeds the context window of this model."
    overloaded = {"type": "error", "code": "server_error", "message": "Overloaded"}

    def check(self, body, headers):
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        assert conforms(body, ResponseCreateParamsStreaming), "not the SDK's shape"
        assert body["store"] is False and 16 <= body["max_output_tokens"] <= 128_000
        assert ("include" in body) == (reasons := not body["model"].startswith("gpt-4"))
        assert not (reasons and "temperature" in body), "temperature is not supported"
        items = body["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            if item.get("type") == "reasoning":
                signer = self.signed.get(item["encrypted_content"])
                assert signer == body["model"], "The encrypted content could not be verified."
                assert "id" in following, "reasoning without its required following item"
        kinds = [item.get("type") for item in items]
        assert "reasoning" in kinds or not any("id" in item for item in items), "no reasoning"
        calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
        assert calls == [item["call_id"] for item in items if "output" in item]

    def _events(self, answer, body):
        items, turn = [], len(self.requests)
        if answer.thought:
            item = {"type": "reasoning", "id": f"rs_{turn}", "summary": []}
            yield "output_item.added", {"item": {**item, "encrypted_content": "incomplete"}}
            summary = [{"type": "summary_text", "text": answer.thought}]
            items.append({**item, "summary": summary, "encrypted_content": self.sign(body)})
        for piece in halves(answer.text):
            place = {"item_id": f"msg_{turn}", "content_index": 0, "logprobs": []}
            yield "output_text.delta", {**place, "delta": piece}
        if answer.text:
            item = {"type": "message", "id": f"msg_{turn}", "role": "assistant"}
            content = [{"type": "output_text", "text": answer.text, "annotations": []}]
            items.append({**item, "status": "completed", "content": content, "phase": "commentary"})
        for index, (name, arguments) in enumerate(answer.calls):
            ids = {"id": f"fc_{turn}_{index}", "call_id": f"call_{turn}_{index}"}
            yield "function_call_arguments.delta", {"item_id": ids["id"], "delta": arguments}
            items.append({"type": "function_call", **ids, "name": name, "arguments": arguments})
        yield from (("output_item.done", {"item": item}) for item in items)
        response = {
            "id": "resp",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "output": items,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "incomplete_details": {"reason": "max_output_tokens"} if answer.cut else None,
            "usage": {
                "input_tokens": 1000,
                "output_tokens": 50,
                "total_tokens": 1050,
                "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 20},
            },
        }
        yield "incomplete" if answer.cut else "completed", {"response": response}

    def events(self, answer, body):
        from openai.types.responses import ResponseStreamEvent

        for number, (name, fields) in enumerate(self._events(answer, body)):
            event = {"type": f"response.{name}", "sequence_number": number, "output_index": 0}
            oracle(ResponseStreamEvent).validate_python(event := {**event, **fields})
            yield event


class Anthropic(Vendor):
    kind, path, model = "anthropic", "messages", "claude-sonnet-5-5"
    offered = ("claude-sonnet-5-5",)
    too_long = "prompt is too long: 210000 tokens > 200000 maximum"
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}

    def __init__(self):
        super().__init__()
        self.prefixes, self.dropped = {}, []

    def authorised(self, headers):
        return (headers.get("x-api-key"), headers.get("anthropic-version")) == (KEY, "2023-06-01")

    def prefix(self, body, turns):
        text = json.dumps([body.get("system"), body.get("tools"), body["messages"][:turns]])
        text = text.replace(', "cache_control": {"type": "ephemeral"}', "")
        return hashlib.sha256(text.encode()).hexdigest()

    def check(self, body, headers):
        from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

        new = body["model"].endswith(("-5-5", "-5-6"))
        # The SDK has dropped `temperature`, which older models still take.
        assert body.pop("temperature", 0) <= 1 and not (new and "temperature" in self.requests[-1])
        assert conforms(body, MessageCreateParamsStreaming), "not the SDK's shape"
        assert body["max_tokens"] <= 128_000 and json.dumps(body).count('"cache_control"') <= 4
        drops = "drop_block" in json.dumps(body.get("thinking"))
        assert drops == (headers.get("anthropic-beta") == "thinking-binding-controls-2026-08-01")
        assert new or not drops, "adaptive thinking is not supported on this model"
        turns, ids = body["messages"], []
        assert [t["role"] for t in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]
        for tool in body.get("tools", ()):
            assert tool["input_schema"]["type"] == "object" and "anyOf" not in tool["input_schema"]
        for number, turn in enumerate(turns):
            for block in turn["content"]:
                assert block.get("text", "x").strip(), "text content blocks must be non-empty"
                if signature := block.get("signature"):
                    assert signature in self.signed, "Invalid `signature` in `thinking` block"
                    if new and self.prefixes[signature] != self.prefix(body, number):
                        assert drops, "The block is bound to a different conversation."
                        self.dropped.append(signature)
            if calls := [block["id"] for block in turn["content"] if block["type"] == "tool_use"]:
                results = turns[number + 1]["content"][: len(calls)]
                assert body.get("tools") and calls == [r.get("tool_use_id") for r in results]
                ids += calls
        assert len(set(ids)) == len(ids) and all(re.fullmatch(r"[\w-]+", each) for each in ids)

    def _blocks(self, answer, body):
        if answer.thought:
            self.prefixes[signature := self.sign(body)] = self.prefix(body, len(body["messages"]))
            deltas = [{"type": "thinking_delta", "thinking": p} for p in halves(answer.thought)]
            deltas.append({"type": "signature_delta", "signature": signature})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
            yield {"type": "redacted_thinking", "data": "redacted"}, []
        if answer.text:
            deltas = [{"type": "text_delta", "text": piece} for piece in halves(answer.text)]
            yield {"type": "text", "text": ""}, deltas
        for index, (name, arguments) in enumerate(answer.calls):
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in halves(arguments)]
            call_id = f"toolu_{len(self.requests)}_{index}"
            yield {"type": "tool_use", "id": call_id, "name": name, "input": {}}, deltas

    def events(self, answer, body):
        from anthropic.types import RawMessageStreamEvent

        usage = {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 1}
        message = {"id": "m", "type": "message", "role": "assistant", "model": body["model"]}
        events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage}}]
        for index, (start, deltas) in enumerate(self._blocks(answer, body)):
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            events.append({"type": "content_block_stop", "index": index})
        end = {"stop_reason": "max_tokens" if answer.cut else "end_turn"}
        usage = {"input_tokens": 400, "output_tokens": 50}
        events += [
            {"type": "message_delta", "delta": end, "usage": usage},
            {"type": "message_stop"},
        ]
        for event in events:
            oracle(RawMessageStreamEvent).validate_python(event)
        return [{"type": "ping"}, {"type": "not_invented_yet", "delta": 5}, *events]
