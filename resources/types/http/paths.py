"""Fills an operation's path, so that no argument can turn it into another operation's."""

import re
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import quote, unquote

from bots.tools import ToolError
from resources.scopes import wildcards


def fill(route: dict[str, Any], values: dict[str, str], pinned: Collection[str]) -> str:
    """Many servers decode a path before they route it, so encoding a slash does not disarm it."""
    encoded = {}
    for key, text in values.items():
        decoded = unquote(unquote(text))
        if any(step.strip() in ("", ".", "..") for step in re.split(r"[/\\;]", decoded)):
            raise ToolError(f"Not sent: {key} is part of the path, so it cannot be empty, . or ..")
        if re.search(r"[/\\]", decoded) and key not in pinned:
            raise ToolError(f"Not sent: {key} may hold a slash only if it has an argument rule.")
        encoded[route["places"][key]["name"]] = quote(text, safe=",")
    return "".join(
        encoded[piece] if index % 2 else quote(piece, safe="/:@,;=!$&'()*+%")
        for index, piece in enumerate(_pieces(route["path"]))
    )


def check_unambiguous(route: dict[str, Any], path: str, others: Iterable[dict[str, Any]]) -> None:
    """`/orders/{id}` with the id `export` would run `/orders/export`, which may not be granted."""
    steps = unquote(path).casefold().rstrip("/").split("/")
    for other in others:
        if other.get("method") != route["method"] or _fixed(other) <= _fixed(route):
            continue
        wanted = other["path"].partition("#")[0].casefold().rstrip("/").split("/")
        patterns = [_pieces(step)[::2] for step in wanted]
        if len(wanted) == len(steps) and all(map(wildcards.matches, patterns, steps)):
            raise ToolError(f"Not sent: this is the path of another operation, {other['path']}.")


def _pieces(template: str) -> list[str]:
    """Fixed text and parameters' names, in turns. Some documents add a fragment to a path."""
    return re.split("{([^}]*)}", template.partition("#")[0])


def _fixed(route: dict[str, Any]) -> int:
    return sum(map(len, _pieces(route["path"].rstrip("/"))[::2]))
