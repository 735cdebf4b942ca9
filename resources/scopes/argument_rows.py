"""Argument rules as rows of a table: an argument, a test and a value."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, takewhile
from typing import Any

from rest_framework import serializers

from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Schema
from resources.editing import Editor

TESTS = {
    "enum": "is one of",
    "items": "holds only",
    "prefix": "starts with",
    "pattern": "matches the regular expression",
    "minimum": "is at least",
    "maximum": "is at most",
    "maxLength": "has a length of at most",
    "absent": "must be left out",
    "schema": "fits the JSON Schema",
}
_SYNTAX = r"[\\^$.*+?()\[\]{}|]"


class _Table(serializers.ListSerializer):
    def from_form(self, posted: Mapping[str, str], name: str) -> list[dict[str, str]]:
        """A half-filled row is kept, and then refused: dropping it would drop a limit."""
        rows = takewhile(lambda row: f"{row}.argument" in posted, (f"{name}[{n}]" for n in count()))
        cells = ("argument", "test", "value")
        return [{cell: posted.get(f"{row}.{cell}", "") for cell in cells} for row in rows]


def editor(schemas: dict[str, dict[str, Any]], pins: dict[str, dict[str, Any]]) -> Editor:
    """`schemas` holds the JSON Schema of each argument, by tool."""
    known = {
        json.dumps([tool, name]): (tool, name, schemas.get(tool, {}).get(name))
        for source in (schemas, pins)
        for tool in source
        for name in source[tool]
    }

    class Row(Schema):
        argument = serializers.ChoiceField(
            [(key, f"{tool}: {name}") for key, (tool, name, _) in known.items()],
            allow_blank=True,
            style={"placeholder": "Choose an argument"},
        )
        test = serializers.ChoiceField([*TESTS.items()], label="Rule")
        value = serializers.CharField(style={"placeholder": "OPS, INFRA"})

    def read(rows: list[dict[str, str]]) -> dict[str, dict[str, Any]]:
        parts: dict[str, list[Any]] = {}
        for index, row in enumerate(rows):
            if not (row["argument"] or row["value"]):
                continue
            with at(index):
                if row["argument"] not in known or row["test"] not in TESTS:
                    raise Invalid({"test": "Choose an argument and a rule."})
                try:
                    made = fragment(row["test"], row["value"], known[row["argument"]][2])
                except ValueError as error:
                    raise Invalid({"value": str(error)}) from None
            parts.setdefault(row["argument"], []).append(made)
        read: dict[str, dict[str, Any]] = {}
        for key, fragments in parts.items():
            read.setdefault(known[key][0], {})[known[key][1]] = _join(fragments)
        return read

    initial = [
        {"argument": key, "test": test, "value": value}
        for key, (tool, name, schema) in known.items()
        if name in pins.get(tool, {})
        for test, value in rows_of(pins[tool][name], schema)
    ]
    hint = (
        "Every row must hold. An argument with a rule must be given. Separate values with commas."
    )
    return Editor(_Table(child=Row(), label="Argument rules", help_text=hint), initial, read)


def fragment(test: str, text: str, schema: Any) -> Any:
    """The JSON Schema that one row stands for. `schema` is the argument's own."""
    text = text.strip()
    if test == "absent":
        return False
    if not text:
        raise ValueError("Enter a value.")
    if test == "schema":
        return json.loads(text)
    if test == "enum":
        return {"enum": _values(text, schema)}
    if test == "items":
        return {"type": "array", "items": {"enum": _values(text, _branch(schema).get("items"))}}
    if test in ("prefix", "pattern"):
        pattern = "^" + re.sub(_SYNTAX, r"\\\g<0>", text) if test == "prefix" else text
        return {"type": "string", "pattern": pattern}
    if type(number := _json(text)) not in (int, float):
        raise ValueError("Enter a number.")
    return {"type": "string" if test == "maxLength" else "number", test: number}


def rows_of(pin: Any, schema: Any) -> list[tuple[str, str]]:
    """The (test, value) rows for a stored rule. What no plain row can say stays a JSON Schema."""
    with suppress(ValueError, TypeError, KeyError):
        rows = [*_plain_rows(pin)]
        again = _join([fragment(test, text, schema) for test, text in rows])
        if pin and "type" not in pin:
            again.pop("type", None)
        if rows and json.dumps(again, sort_keys=True) == json.dumps(pin, sort_keys=True):
            return rows
    return [("schema", json.dumps(pin, ensure_ascii=False))]


def _plain_rows(pin: Any) -> Iterator[tuple[str, str]]:
    if pin is False:
        yield "absent", ""
        return
    for keyword in pin:
        value = pin[keyword]
        if keyword in ("enum", "items"):
            yield keyword, _listed(value if keyword == "enum" else value["enum"])
        elif keyword == "pattern":
            prefix = re.sub(r"\\(.)", r"\1", value[1:])
            literal = prefix.strip() and fragment("prefix", prefix, None)["pattern"] == value
            yield ("prefix", prefix) if literal else ("pattern", value)
        elif keyword in ("minimum", "maximum", "maxLength"):
            yield keyword, str(value)


def _join(fragments: list[Any]) -> Any:
    joined: dict[str, Any] = {}
    for each in fragments:
        if not isinstance(each, dict) or any(joined.get(k, v) != v for k, v in each.items()):
            return fragments[0] if len(fragments) == 1 else {"allOf": fragments}
        joined |= each
    return joined


def _branch(schema: Any) -> dict[str, Any]:
    """An optional argument's schema is a choice between its real one and null."""
    if not isinstance(schema, dict):
        return {}
    return next((_branch(s) for s in schema.get("anyOf", ()) if s != {"type": "null"}), schema)


def typed(text: str, schema: Any) -> Any:
    """What someone means who types this for an argument with this schema."""
    branch = _branch(schema)
    textual = "string" in branch.get("type", "" if "$ref" in branch else "string")
    return text if textual else _json(text)


def _values(text: str, schema: Any) -> list[Any]:
    [cells] = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
    return [typed(cell.strip(), schema) for cell in cells if cell.strip()]


def _listed(values: list[Any]) -> str:
    def cell(value: Any) -> str:
        line = io.StringIO()
        csv.writer(line).writerow([value if isinstance(value, str) else json.dumps(value)])
        return line.getvalue().strip()

    return ", ".join(map(cell, values))


def _json(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text
