"""Named, typed values: a workflow's inputs, and the fields of a model's structured answer."""

import re
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from rest_framework import serializers

from monstrum.core.errors import Invalid
from monstrum.core.schema import Choice, Lines, Schema, Text, validate

Shape = Sequence[dict[str, Any]]

_JSON = {"text": "string", "number": "number", "boolean": "boolean", "list": "array"}
_WORD = re.compile(r'(?:(\w+)=)?(?:["“]([^"”]*)["”]|(\S+))')


class Identifier(serializers.RegexField):
    def __init__(self, **kwargs: Any) -> None:
        message = "Use letters, digits, dashes and underscores."
        pattern = r"^[A-Za-z0-9_][A-Za-z0-9_-]*\Z"
        super().__init__(pattern, max_length=40, error_messages={"invalid": message}, **kwargs)


class FieldSchema(Schema):
    name = Identifier()
    type = Choice([*_JSON], default="text")
    required = serializers.BooleanField(default=True)  # type: ignore[assignment]
    description = serializers.CharField(default="", allow_blank=True, max_length=500)


class ShapeField(serializers.ListField):
    def __init__(self, **kwargs: Any) -> None:
        child = serializers.DictField()
        super().__init__(child=child, required=False, style={"widget": "shape"}, **kwargs)

    def to_internal_value(self, data: Any) -> list[dict[str, Any]]:
        # Checked apart from its parent, whose `partial` would drop the defaults.
        checked = serializers.ListSerializer[Any](child=FieldSchema(), data=data, max_length=50)
        checked.is_valid(raise_exception=True)
        fields = [dict(each) for each in checked.validated_data]
        if len({each["name"] for each in fields}) < len(fields):
            raise Invalid("Give each field a different name.")
        return fields


def json_schema(shape: Shape) -> dict[str, Any]:
    properties = {
        each["name"]: {"type": _JSON[each["type"]], "description": each["description"]}
        | ({"items": {}} if each["type"] == "list" else {})
        for each in shape
    }
    required = [each["name"] for each in shape if each["required"]]
    return {"type": "object", "properties": properties, "required": required}


class _Number(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        number = super().to_internal_value(data)
        if not abs(number) <= 2**53:
            self.fail("invalid")
        return int(number) if number.is_integer() else number


class _List(Lines):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(child=serializers.JSONField(), **kwargs)

    def to_internal_value(self, data: Any) -> Any:
        split = [each.strip() for each in data.split(",")] if isinstance(data, str) else data
        return super().to_internal_value(split)


def input_schema(shape: Shape) -> type[Schema]:
    """Checks the declared inputs, and draws the form that asks for them."""
    kinds = {"number": _Number, "boolean": serializers.BooleanField, "list": _List}
    fields = {
        each["name"]: kinds.get(each["type"], serializers.CharField)(
            required=each["required"], help_text=each["description"], label=each["name"]
        )
        for each in shape
    }
    declared = fields or {"text": Text(help_text="Nodes read this as input.text.")}
    return type("InputSchema", (Schema,), {"get_fields": lambda self: deepcopy(declared)})


def clean_input(shape: Shape, given: dict[str, Any]) -> dict[str, Any]:
    """Undeclared keys pass as they are. Input that is only `text` fills the declared ones."""
    if not shape:
        return given
    names = [each["name"] for each in shape]
    if given.keys() == {"text"} and "text" not in names and isinstance(given["text"], str):
        given = {**given, **_from_words(names, given["text"])}
    return {**given, **validate(input_schema(shape), {k: given[k] for k in names if k in given})}


def _from_words(names: list[str], text: str) -> dict[str, str]:
    """`web env=prod`: by name, or else in order. The last open input takes what is left."""
    named, loose = {}, []
    for match in _WORD.finditer(text):
        word = match[3] if match[2] is None else match[2]
        if match[1] in names:
            named[match[1]] = word
        else:
            loose.append(match[0] if match[1] else word)
    if (rest := [name for name in names if name not in named]) and len(loose) > len(rest):
        loose[len(rest) - 1 :] = [" ".join(loose[len(rest) - 1 :])]
    return {**dict(zip(rest, loose, strict=False)), **named}
