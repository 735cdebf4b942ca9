"""The `monstrum-agent` program. It imports no Django. Files of tools import `tool` from here."""

from collections.abc import Callable
from typing import Any

MARK = "monstrum_tool"


def tool(function: Callable[..., Any] | None = None, /, *, read_only: bool = False) -> Any:
    """Offer a function as a tool. Its type hints become the schema, its docstring the description.

    `read_only` is a hint for the administrator, who decides.
    """

    def mark(marked: Callable[..., Any]) -> Callable[..., Any]:
        setattr(marked, MARK, {"read_only_hint": read_only})
        return marked

    return mark(function) if function else mark
