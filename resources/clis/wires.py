"""The server's side of the four model protocols that the CLIs speak, as far as the relay needs."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from monstrum.providers.messages import ToolCall, ToolSpec

Json = dict[str, Any]


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if block.get("text"))


class Wire(ABC):
    @abstractmethod
    def prompt(self, body: Json) -> list[str]:
        """The system prompt, and the texts of the messages."""

    @abstractmethod
    def tools(self, body: Json) -> list[ToolSpec]:
        """Only functions: a tool that a provider would run is left out."""

    @abstractmethod
    def results(self, body: Json) -> Iterator[tuple[str, str]]:
        """Each tool result's call id and text."""

    @abstractmethod
    def events(self, answer: ToolCall | str, answer_id: str) -> list[Json]: ...


class Chat(Wire):
    def prompt(self, body: Json) -> list[str]:
        return [_text(message.get("content")) for message in body["messages"]]

    def tools(self, body: Json) -> list[ToolSpec]:
        found = (tool["function"] for tool in body.get("tools", ()) if "function" in tool)
        return [
            ToolSpec(f["name"], f.get("description", ""), f.get("parameters", {})) for f in found
        ]

    def results(self, body: Json) -> Iterator[tuple[str, str]]:
        for message in body["messages"]:
            if message["role"] == "tool":
                yield message["tool_call_id"], _text(message["content"])

    def events(self, answer: ToolCall | str, answer_id: str) -> list[Json]:
        delta: Json = {"content": answer}
        if isinstance(answer, ToolCall):
            function = {"name": answer.name, "arguments": json.dumps(answer.arguments)}
            call = {"index": 0, "id": answer.id, "type": "function", "function": function}
            delta = {"tool_calls": [call]}
        choices: list[Json] = [
            {"delta": {"role": "assistant", **delta}, "finish_reason": None},
            {"delta": {}, "finish_reason": "stop" if "content" in delta else "tool_calls"},
        ]
        return [{"id": answer_id, "choices": [{"index": 0, **choice}]} for choice in choices]


class Messages(Wire):
    def prompt(self, body: Json) -> list[str]:
        return [_text(body.get("system")), *(_text(each["content"]) for each in body["messages"])]

    def tools(self, body: Json) -> list[ToolSpec]:
        found = (tool for tool in body.get("tools", ()) if "input_schema" in tool)
        return [ToolSpec(t["name"], t.get("description", ""), t["input_schema"]) for t in found]

    def results(self, body: Json) -> Iterator[tuple[str, str]]:
        for message in body["messages"]:
            for block in message["content"]:
                if isinstance(block, dict) and block["type"] == "tool_result":
                    yield block["tool_use_id"], _text(block.get("content"))

    def events(self, answer: ToolCall | str, answer_id: str) -> list[Json]:
        block: Json = {"type": "text", "text": ""}
        delta, reason = {"type": "text_delta", "text": answer}, "end_turn"
        if isinstance(answer, ToolCall):
            block = {"type": "tool_use", "id": answer.id, "name": answer.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(answer.arguments)}
            reason = "tool_use"
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": answer_id, "type": "message", "role": "assistant", "model": "relay"}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]


class Responses(Wire):
    def prompt(self, body: Json) -> list[str]:
        return [body.get("instructions", ""), *(_text(i.get("content")) for i in body["input"])]

    def tools(self, body: Json) -> list[ToolSpec]:
        found = (tool for tool in body.get("tools", ()) if tool["type"] == "function")
        return [ToolSpec(t["name"], t.get("description", ""), t["parameters"]) for t in found]

    def results(self, body: Json) -> Iterator[tuple[str, str]]:
        for item in body["input"]:
            if item.get("type") == "function_call_output":
                yield item["call_id"], _text(item["output"])

    def events(self, answer: ToolCall | str, answer_id: str) -> list[Json]:
        content = [{"type": "output_text", "text": answer}]
        item: Json = {"type": "message", "role": "assistant", "content": content}
        if isinstance(answer, ToolCall):
            item = {"type": "function_call", "call_id": answer.id, "name": answer.name}
            item["arguments"] = json.dumps(answer.arguments)
        return [
            {"type": "response.created", "response": {"id": answer_id}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": answer_id}},
        ]


class GenerateContent(Wire):
    def prompt(self, body: Json) -> list[str]:
        contents = [body.get("systemInstruction", {}), *body["contents"]]
        return [_text(content.get("parts")) for content in contents]

    def tools(self, body: Json) -> list[ToolSpec]:
        return [
            ToolSpec(f["name"], f.get("description", ""), f.get("parametersJsonSchema", {}))
            for group in body.get("tools", ())
            for f in group.get("functionDeclarations", ())
        ]

    def results(self, body: Json) -> Iterator[tuple[str, str]]:
        for content in body["contents"]:
            for part in content["parts"]:
                if result := part.get("functionResponse"):
                    yield result.get("id", ""), "\n".join(map(str, result["response"].values()))

    def events(self, answer: ToolCall | str, answer_id: str) -> list[Json]:
        part: Json = {"text": answer}
        if isinstance(answer, ToolCall):
            part = {
                "functionCall": {"id": answer.id, "name": answer.name, "args": answer.arguments}
            }
        content = {"role": "model", "parts": [part]}
        return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


# By the end of the request's path.
WIRES: dict[str, Wire] = {
    "/chat/completions": Chat(),
    "/messages": Messages(),
    "/responses": Responses(),
    ":streamGenerateContent": GenerateContent(),
}
