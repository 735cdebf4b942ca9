"""Draws a schema as a console form, and reads the posted form back into the schema's shape."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from django.http import HttpRequest, QueryDict
from rest_framework import serializers as s
from rest_framework.fields import empty

from monstrum.core import yamlfile
from monstrum.core.errors import Invalid, Refused, at, flatten

T = TypeVar("T")


@dataclass
class Row:
    """What `<c-field>` needs to draw one field."""

    name: str
    field: Any
    widget: str
    value: Any
    errors: list[str]
    children: list[Any] = field(default_factory=list)  # Rows of a group; lists of rows of a table.

    @property
    def id(self) -> str:
        return "id_" + self.name.replace(".", "_").replace("[", "_").replace("]", "")

    @property
    def choices(self) -> list[tuple[str, str]]:
        source = getattr(self.field, "child", None) or getattr(
            self.field, "child_relation", self.field
        )
        return [(str(key), label) for key, label in source.choices.items()]


class Form:
    """`schema` is a serializer instance. `initial` defaults to its instance's values."""

    def __init__(
        self,
        request: HttpRequest,
        schema: Any,
        initial: Mapping[str, Any] | None = None,
        only: Iterable[str] | None = None,
    ) -> None:
        writable = {name: f for name, f in schema.fields.items() if not f.read_only}
        self.fields = {name: writable[name] for name in only} if only else writable
        self.posted = request.POST if request.method == "POST" else None
        self.initial = initial or (schema.data if schema.instance is not None else {})
        self.failures: list[tuple[str, str]] = []

    def submit(self, action: Callable[[dict[str, Any]], T]) -> T | None:
        """On POST, return `action(data)`. If it refuses, keep its messages and return None."""
        if self.posted is not None:
            try:
                return action(_read_all(self.fields, self.posted, ""))
            except (Invalid, Refused) as error:
                self.failures = list(flatten(error.detail))
        return None

    @cached_property
    def rows(self) -> list[Row]:
        return self._rows(self.fields, self.initial, "")

    @property
    def errors(self) -> list[str]:
        """Messages that belong to no field of this form."""
        _ = self.rows
        return [f"{place}: {text}" if place else text for place, text in self.failures]

    def _rows(self, fields: Mapping[str, Any], values: Any, prefix: str) -> list[Row]:
        return [
            self._row(prefix + key, f, (values or {}).get(key, _default(f)))
            for key, f in fields.items()
            if not f.read_only
        ]

    def _row(self, name: str, field: Any, value: Any) -> Row:
        widget, children = _widget(field), list[Any]()
        if widget == "group":
            children = self._rows(field.fields, value, f"{name}.")
        elif widget == "table":
            items = value or []
            count = len(items) + 1 if self.posted is None else _count(self.posted, name)
            children = [
                self._rows(field.child.fields, items[i] if i < len(items) else {}, f"{name}[{i}].")
                for i in range(max(count, 1))
            ]
        elif widget == "secret":
            value = ""
        elif self.posted is not None:
            value = (
                self.posted.getlist(name) if widget == "checkboxes" else self.posted.get(name, "")
            )
        elif widget == "lines":
            value = "\n".join(value or [])
        elif widget == "yaml":
            value = yamlfile.dump(value) if value else ""
        elif widget == "checkboxes":
            value = [str(item) for item in value or []]
        elif widget != "checkbox" and "template" not in field.style:
            value = "" if value is None else str(value)
        mine = [
            f for f in self.failures if f[0] == name or f[0].startswith((f"{name}.", f"{name}["))
        ]
        self.failures = [failure for failure in self.failures if failure not in mine]
        return Row(name, field, widget, value, [text for _, text in mine], children)


def _widget(field: Any) -> str:
    if "widget" in field.style:
        return field.style["widget"]
    if isinstance(field, s.ListField):
        return "checkboxes" if isinstance(field.child, s.ChoiceField) else "lines"
    kinds: list[tuple[Any, str]] = [
        (s.ListSerializer, "table"),
        (s.Serializer, "group"),
        (s.BooleanField, "checkbox"),
        (s.MultipleChoiceField | s.ManyRelatedField, "checkboxes"),
        (s.ChoiceField | s.RelatedField, "select"),
        (s.IntegerField | s.DecimalField | s.FloatField, "number"),
        (s.DictField | s.JSONField, "yaml"),
    ]
    return next((widget for kind, widget in kinds if isinstance(field, kind)), "text")


def _default(field: Any) -> Any:
    if field.default is not empty:
        return field.default() if callable(field.default) else field.default
    model = getattr(getattr(field.parent, "Meta", None), "model", None)
    column = (
        next((f for f in model._meta.fields if f.name == field.source), None) if model else None
    )
    return column.get_default() if column else field.initial


def _count(posted: QueryDict, name: str) -> int:
    count = 0
    starts = {key.partition("].")[0] for key in posted if key.startswith(f"{name}[")}
    while f"{name}[{count}" in starts:
        count += 1
    return count


def _read_all(fields: Mapping[str, Any], posted: QueryDict, prefix: str) -> dict[str, Any]:
    values = {}
    for key, each in fields.items():
        with at(key):
            if not each.read_only and (value := _read(each, posted, prefix + key)) is not empty:
                values[key] = value
    return values


def _read(field: Any, posted: QueryDict, name: str) -> Any:
    if hasattr(field, "from_form"):
        return field.from_form(posted, name)
    widget, text = _widget(field), str(posted.get(name, ""))
    if widget == "group":
        return _read_all(field.fields, posted, f"{name}.")
    if widget == "table":
        prefixes = (f"{name}[{index}]." for index in range(_count(posted, name)))
        rows = (_read_all(field.child.fields, posted, prefix) for prefix in prefixes)
        first = next(iter(field.child.fields))  # A row whose first cell is empty is no row.
        return [row for row in rows if row.get(first)]
    if widget == "checkbox":
        return bool(text)
    if widget == "checkboxes":
        return posted.getlist(name)
    if widget == "lines":
        return [line.strip() for line in text.splitlines() if line.strip()]
    if widget == "yaml":
        return yamlfile.load(text) or {}
    if text.strip():
        return text
    if widget != "secret" and getattr(field, "allow_blank", False):
        return ""
    return None if field.allow_null else empty
