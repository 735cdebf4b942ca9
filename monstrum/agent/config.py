"""Reads what the program offers: the usual `mcpServers` JSON, and files of functions."""

import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import Any

import msgspec
from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

from monstrum.agent import MARK, protocol

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile("key|token|secret|passw|credential|auth", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


class ConfigError(Exception):
    pass


class Server(msgspec.Struct):
    """One entry of `mcpServers`. Keys that other clients use are ignored."""

    command: str = ""
    args: list[str | int] = []
    env: dict[str, str | int] = {}
    cwd: str | None = None
    url: str = ""
    type: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False

    def secrets(self) -> list[str]:
        """What must not leave this machine in a result, longest first."""
        named = {**self.env, **self.headers}
        found = {str(value) for name, value in named.items() if _SECRET_NAME.search(name)}
        found |= {value.partition(" ")[2] for value in found if value.startswith("Bearer ")}
        found |= set(
            _URL_PASSWORD.findall(" ".join(map(str, [*self.args, *named.values(), self.url])))
        )
        return sorted((each for each in found if len(each) >= 6), key=len, reverse=True)


class _File(msgspec.Struct):
    servers: dict[protocol.SourceName, dict[str, Any]] = msgspec.field(name="mcpServers")


def read_servers(path: Path) -> dict[str, Server]:
    try:
        listed = msgspec.json.decode(path.read_text("utf-8-sig"), type=_File).servers
    except (OSError, ValueError) as error:
        raise ConfigError(f"{path} cannot be read: {error}") from None
    servers = {}
    for name, entry in listed.items():
        if entry.get("disabled"):
            continue
        try:
            servers[name] = server = msgspec.convert(_expand(entry), Server)
            if bool(server.command) == bool(server.url):
                raise ValueError("it needs either a command or a url")
        except ValueError as error:
            raise ConfigError(f"{path}, server {name}: {error}") from None
    return servers


def read_functions(path: Path) -> MCPServer:
    """The file's marked functions, as an MCP server in this process."""
    spec = importlib.util.spec_from_file_location(f"monstrum_tools_{path.stem}", path)
    if not (spec and spec.loader and path.is_file()):
        raise ConfigError(f"{path} is not a Python file.")
    sys.path.append(str(path.resolve().parent))  # For the modules beside it.
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    server = MCPServer(path.stem, log_level="WARNING")
    marked = [each for each in vars(module).values() if isinstance(getattr(each, MARK, 0), dict)]
    if not marked:
        raise ConfigError(f"{path} has no function marked with @tool, from monstrum.agent.")
    for function in dict.fromkeys(marked):
        server.add_tool(function, annotations=ToolAnnotations(**getattr(function, MARK)))
    return server


def _expand(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item) for item in value]
    return _VARIABLE.sub(_look_up, value) if isinstance(value, str) else value


def _look_up(match: re.Match[str]) -> str:
    if (value := os.environ.get(match[1], match[2])) is None:
        raise ValueError(f"the environment variable {match[1]} is not set")
    return value
