"""Lets a field be drawn as a friendlier form than the shape in which it is stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from monstrum.core.actor import Actor
from monstrum.core.errors import at


@dataclass(frozen=True)
class Editor:
    field: Any
    initial: Any
    read: Callable[[Any], Any] = lambda posted: posted  # To the shape that is stored.


def group_editor(actor: Actor, group: Any, values: Mapping[str, Any] | None) -> Editor:
    """Replace each field of a schema that has a method `editor(actor, value)` by what that gives.

    `values`, and so each `value`, is None for something that is being made.
    """
    initial, readers = dict(values or {}), {}
    for key, field in [*group.fields.items()]:
        if hasattr(field, "editor"):
            editor = field.editor(actor, None if values is None else values.get(key, ()))
            group.fields[key], initial[key], readers[key] = (
                editor.field,
                editor.initial,
                editor.read,
            )

    def read(posted: dict[str, Any]) -> dict[str, Any]:
        for key, reader in readers.items():
            with at(key):
                posted[key] = reader(posted.get(key))
        return posted

    return Editor(group, initial, read)
