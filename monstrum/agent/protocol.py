"""What the program and the platform say to each other: one JSON object per WebSocket message."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

PATH = "ws/agent/"
MAX_FRAME_BYTES = 2 * 2**20
MAX_SOURCES = 50
MAX_TOOLS = 2000
MAX_NAME = 200

# Close codes after which the program does not dial again.
NOT_UNDERSTOOD, REVOKED, REPLACED = 4400, 4401, 4409

SourceName = Annotated[str, Meta(pattern=r"^[^\x00-\x20]([^\x00-\x1f]{0,98}[^\x00-\x20])?\Z")]


class Tool(Struct):
    name: Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
    description: str
    schema: dict[str, Any]
    read_only: bool = False


class Source(Struct):
    """An MCP server, or a file of functions."""

    name: SourceName
    tools: Annotated[list[Tool], Meta(max_length=MAX_TOOLS)] = []
    problem: str = ""  # Why it is down.


class _Frame(Struct, tag=str.lower):
    pass


class Register(_Frame):
    """All that the program offers. Sent on connecting, and after every change."""

    hostname: str
    version: str
    sources: Annotated[list[Source], Meta(max_length=MAX_SOURCES)]


class Registered(_Frame):
    notes: list[str]


class Call(_Frame):
    id: str
    source: str
    tool: str
    arguments: dict[str, Any]


class Cancel(_Frame):
    id: str


class Result(_Frame):
    id: str
    text: str
    is_error: bool = False


FromAgent = Register | Result
ToAgent = Registered | Call | Cancel


def encode(frame: FromAgent | ToAgent) -> str:
    return msgspec.json.encode(frame).decode()
