"""Fits a stored transcript, which several models may have written, to the one that reads it next.

Each step depends only on earlier messages, so a longer transcript keeps the same prefix on the
wire, which is what prompt caches and bound thinking need.
"""

import re
from typing import Any

from msgspec.structs import replace

from monstrum.providers import messages as m

_OPAQUE = (m.Text, m.Reasoning, m.ToolCall)
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_COMBINATORS = ("allOf", "anyOf", "oneOf")


def stamp(message: m.Message, origin: str) -> None:
    """Note which model a reply's opaque data belongs to, and the order of its calls' arguments."""
    for part in message.parts:
        if isinstance(part, _OPAQUE) and part.extra:
            part.extra["origin"] = origin
        if isinstance(part, m.ToolCall) and len(part.arguments) > 1:
            part.extra["order"] = list(part.arguments)  # PostgreSQL stores keys in its own order.


def readable_by(request: m.Request, origin: str) -> m.Request:
    """Leave out other models' reasoning and signatures, which this one would refuse."""

    def foreign(part: m.Part) -> bool:
        return isinstance(part, _OPAQUE) and part.extra.get("origin", origin) != origin

    if not any(foreign(part) for message in request.messages for part in message.parts):
        return request
    messages = []
    for message in request.messages:
        parts = [
            replace(part, extra={}) if foreign(part) else part
            for part in message.parts
            if not (foreign(part) and isinstance(part, m.Reasoning))
        ]
        if parts:
            messages.append(m.Message(message.role, parts))
    return replace(request, messages=messages)


def strict(messages: list[m.Message]) -> list[m.Message]:
    """What hosted services insist on: no blank text, call ids that are plain and unique, and
    neither end of the transcript in the assistant's voice."""
    fitted: list[m.Message] = []
    used: set[str] = set()
    ids: dict[str, str] = {}
    for message in messages:
        parts: list[m.Part] = []
        for part in message.parts:
            if isinstance(part, m.ToolCall):
                usable = _PORTABLE_ID.fullmatch(part.id) and part.id not in used
                ids[part.id] = part.id if usable else f"renamed_call_{len(used)}"
                used.add(ids[part.id])
                parts.append(replace(part, id=ids[part.id]))
            elif isinstance(part, m.ToolResult):
                text = part.text if part.text.strip() else "(no output)"
                parts.append(replace(part, call_id=ids.get(part.call_id, part.call_id), text=text))
            elif not isinstance(part, m.Text) or part.text.strip():
                parts.append(part)
        while parts and isinstance(parts[-1], m.Reasoning):  # It was cut off and led to nothing.
            parts.pop()
        if parts:
            fitted.append(m.Message(message.role, parts))
    if not fitted or fitted[0].role != "user":
        fitted.insert(0, m.Message("user", [m.Text("(The conversation starts.)")]))
    if fitted[-1].role == "assistant":
        fitted.append(m.Message("user", [m.Text("(Go on.)")]))
    return fitted


def name_of(call: m.ToolCall) -> str:
    """A model can call a tool by any name, but must be told of it by a valid one."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"


def arguments_of(call: m.ToolCall) -> dict[str, Any]:
    written = {key: None for key in call.extra.get("order", ()) if key in call.arguments}
    return {**written, **call.arguments}


def object_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Hosted services want a plain object at the top. The Guardian checks the real schema."""
    properties = dict(schema.get("properties", {}))
    for branch in (each for key in _COMBINATORS for each in schema.get(key, ())):
        for name, each in (
            branch.get("properties", {}) if isinstance(branch, dict) else {}
        ).items():
            properties.setdefault(name, each)
    kept = {key: value for key, value in schema.items() if key not in _COMBINATORS}
    return {**kept, "type": "object", "properties": properties}
