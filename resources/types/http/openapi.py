"""Reads an OpenAPI 3 document into operations. Nothing that it refers to is ever fetched.

An operation's `extra` is {"method", "path", "places", "media"}. `places` says, for each argument,
where it goes: {"in": "path" | "query" | "header" | "field" | "body", "name", "style", "explode"}.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from bots.tools import ToolError
from monstrum.core import yamlfile
from monstrum.core.errors import Invalid, describe
from resources.types import Operation

Json = dict[str, Any]

MAX_OPERATIONS = 2000
MAX_SCHEMA_CHARACTERS = 60_000
FORM = "application/x-www-form-urlencoded"

_METHODS = ("get", "head", "post", "put", "patch", "delete")
_MEDIA = (r"application/(.*\+)?json", FORM, "text/plain")  # In the order of preference.
# Headers that would change who calls, what is called, or how the request is framed.
_OWN_HEADERS = re.compile(
    "accept|authorization|connection|content-(type|length)|cookie|forwarded|host|proxy-.*"
    "|transfer-encoding|x-(forwarded-.*|(http-)?method(-override)?|original-url|rewrite-url)"
)
_ONE = ("items", "additionalProperties", "not", "contains", "propertyNames", "if", "then", "else")
_MANY = ("allOf", "anyOf", "oneOf", "prefixItems")
_NOT_FOR_MODELS = ("nullable", "discriminator", "xml", "externalDocs", "example", "$id", "$schema")


class _Unsupported(Exception):
    pass


def operations(source: str, reserved: str = "") -> list[Operation]:
    """`reserved` is the header or query parameter that carries the credential."""
    document = _Document(_load(source.lstrip("\ufeff \t\r\n")), reserved.lower())
    found: dict[str, Operation] = {}
    for path, method, item in document.routes():
        name = str(item[method].get("operationId") or "").strip()[:128]
        if not name or name in found:
            name = "_".join([method, *re.findall(r"[^\W_]+", path)])
        while name in found:
            name += "_"
        try:
            found[name] = document.operation(name, path, method, item)
        except (_Unsupported, AttributeError, KeyError, TypeError, RecursionError) as error:
            why = error if isinstance(error, _Unsupported) else "its description is malformed"
            # A schema that is not an object's marks the tool as broken.
            route = {"method": method.upper(), "path": path}
            said = f"{method.upper()} {path} cannot be used: {why}."
            found[name] = Operation(name, said, {}, extra=route)
        if len(found) > MAX_OPERATIONS:
            raise ToolError(f"The document has more than {MAX_OPERATIONS:,} operations.")
    if not found:
        raise ToolError("The document has no operations under `paths`.")
    return [*found.values()]


def _load(text: str) -> Json:
    try:
        # YAML allows keys and values that JSON does not.
        root = json.loads(
            text if text.startswith("{") else json.dumps(yamlfile.load(text), default=str),
            parse_constant=str,
        )
    except Invalid as error:
        raise ToolError(f"The OpenAPI document cannot be read. {describe(error)}") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise ToolError(f"The OpenAPI document is not valid JSON: {error}") from None
    if not (isinstance(root, dict) and str(root.get("openapi")).startswith("3.")):
        raise ToolError("This is not an OpenAPI 3 document. Convert a Swagger 2 one first.")
    return root


class _Document:
    def __init__(self, root: Json, reserved: str) -> None:
        self.root, self.reserved = root, reserved
        self.converted: dict[str, tuple[Any, list[str], int]] = {}  # Schema, its references, size.

    def routes(self) -> Iterator[tuple[str, str, Json]]:
        paths = self.root.get("paths")
        for path, item in paths.items() if isinstance(paths, dict) else ():
            try:
                item = self.resolve(item)
            except _Unsupported as error:
                raise ToolError(f"The path {path} cannot be read: {error}.") from None
            for method in _METHODS if path.startswith("/") and isinstance(item, dict) else ():
                if isinstance(item.get(method), dict):
                    yield path, method, item

    def resolve(self, node: Any) -> Any:
        for _ in range(20):
            if not (isinstance(node, dict) and "$ref" in node):
                return node
            reference, node = str(node["$ref"]), self.root
            if not reference.startswith("#/"):
                raise _Unsupported("it refers to another file")
            for step in unquote(reference[2:]).split("/"):
                step = step.replace("~1", "/").replace("~0", "~")
                try:
                    node = node[int(step) if isinstance(node, list) else step]
                except (LookupError, TypeError, ValueError):
                    raise _Unsupported(f"{reference} is not in the document") from None
        raise _Unsupported("its references form a loop")

    def operation(self, name: str, path: str, method: str, item: Json) -> Operation:
        spec, inputs = item[method], _Inputs()
        listed = map(self.resolve, [*item.get("parameters", ()), *spec.get("parameters", ())])
        for each in {(each["in"], each["name"]): each for each in listed}.values():
            self._add_parameter(inputs, each)
        in_path = {place["name"] for place in inputs.places.values() if place["in"] == "path"}
        for missing in sorted(set(re.findall("{([^}]*)}", path)) - in_path):
            inputs.add({"in": "path", "name": missing}, {"type": "string"}, True)
        media = self._add_body(inputs, self.resolve(spec.get("requestBody") or {}))
        references: list[str] = []
        schema = {
            "type": "object",
            "properties": {k: self._convert(v, references) for k, v in inputs.schemas.items()},
            "required": inputs.required,
            "additionalProperties": False,
        }
        if definitions := self._definitions(references, len(json.dumps(schema))):
            schema["$defs"] = definitions
        said = (str(spec.get(key) or "").strip() for key in ("summary", "description"))
        description = "\n".join([*filter(None, said), f"{method.upper()} {path}"])
        extra = {"method": method.upper(), "path": path, "places": inputs.places, "media": media}
        return Operation(name, description[:2000], schema, method in ("get", "head"), extra)

    def _add_parameter(self, inputs: "_Inputs", parameter: Json) -> None:
        where, name = parameter["in"], parameter["name"]
        if where == "cookie" and parameter.get("required"):
            raise _Unsupported("it needs a cookie")
        if where not in ("path", "query", "header") or (
            where == "header" and _OWN_HEADERS.fullmatch(name.lower())
        ):
            return
        if where != "path" and name.lower() == self.reserved:
            return
        style = parameter.get("style", "form" if where == "query" else "simple")
        schema = parameter.get("schema", {})
        if content := parameter.get("content"):
            style, schema = "json", next(iter(content.values())).get("schema", {})
        if style in ("label", "matrix"):
            raise _Unsupported(f"{name} has the style {style}")
        if description := parameter.get("description"):
            schema = {**schema, "description": str(description)}
        explode = bool(parameter.get("explode", style == "form"))
        place = {"in": where, "name": name, "style": style, "explode": explode}
        inputs.add(place, schema, where == "path" or bool(parameter.get("required")))

    def _add_body(self, inputs: "_Inputs", body: Json) -> str:
        """An object's fields become arguments of their own, so that each can have a rule."""
        content = body.get("content") or {}
        usable = (m for kind in _MEDIA for m in content if re.fullmatch(kind, m.split(";")[0]))
        if not (media := next(usable, "")):
            if body.get("required"):
                raise _Unsupported(f"its body is {', '.join(content)}")
            return ""
        whole = (content[media] or {}).get("schema", {})
        if shape := self._fields(whole):
            fields, required = shape
            for name, schema in fields.items():
                if not self._read_only(schema):
                    needed = name in required and bool(body.get("required"))
                    inputs.add({"in": "field", "name": name}, schema, needed)
        else:
            inputs.add({"in": "body", "name": "body"}, whole, bool(body.get("required")))
        return media

    def _fields(self, schema: Any) -> tuple[Json, list[str]] | None:
        """The properties of an object that has a fixed set of them, and which are required."""
        schema = self.resolve(schema)
        open_ended = ("anyOf", "oneOf", "additionalProperties", "patternProperties")
        if not isinstance(schema, dict) or any(schema.get(key) for key in open_ended):
            return None
        fields, required = dict(schema.get("properties", {})), [*schema.get("required", ())]
        for part in map(self._fields, schema.get("allOf", ())):
            if part is None:
                return None
            fields, required = {**part[0], **fields}, required + part[1]
        return (fields, required) if fields else None

    def _read_only(self, schema: Any) -> bool:
        forms = (schema, self.resolve(schema))
        return any(isinstance(each, dict) and each.get("readOnly") for each in forms)

    def _convert(self, schema: Any, references: list[str]) -> Any:
        """OpenAPI's dialects as JSON Schema 2020-12. What it refers to is added to `references`."""
        if not isinstance(schema, dict):
            return schema
        out = {k: v for k, v in schema.items() if not (k in _NOT_FOR_MODELS or k.startswith("x-"))}
        if "$ref" in out:
            references.append(out["$ref"])
            out["$ref"] = f"#/$defs/{_definition(out['$ref'])}"
        for key in out.keys() & _ONE:
            out[key] = self._convert(out[key], references)
        for key in out.keys() & _MANY:
            out[key] = [self._convert(each, references) for each in out[key]]
        for key in out.keys() & {"properties", "patternProperties"}:
            sent = {k: v for k, v in out[key].items() if not self._read_only(v)}
            if isinstance(required := out.get("required"), list):
                out["required"] = [k for k in required if k in sent or k not in out[key]]
            out[key] = {k: self._convert(v, references) for k, v in sent.items()}
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
            if isinstance(out.get(flag), bool) and out.pop(flag) and bound in out:
                out[flag] = out.pop(bound)
        if schema.get("nullable") and isinstance(out.get("type"), str):
            out["type"] = [out["type"], "null"]
        return out

    def _definitions(self, references: list[str], size: int) -> Json:
        found: Json = {}
        while references and size <= MAX_SCHEMA_CHARACTERS:
            if (name := _definition(reference := references.pop())) in found:
                continue
            if reference not in self.converted:
                inner: list[str] = []
                schema = self._convert(self.resolve({"$ref": reference}), inner)
                self.converted[reference] = schema, inner, len(json.dumps(schema))
            found[name], inner, more = self.converted[reference]
            references, size = references + inner, size + more
        if size > MAX_SCHEMA_CHARACTERS:
            raise _Unsupported(f"its schema is over {MAX_SCHEMA_CHARACTERS:,} characters")
        return dict(sorted(found.items()))


class _Inputs:
    def __init__(self) -> None:
        self.schemas: Json = {}
        self.places: dict[str, Json] = {}
        self.required: list[str] = []

    def add(self, place: Json, schema: Any, required: bool) -> None:
        # Some model APIs refuse other characters in an argument's name.
        name = re.sub(r"[^A-Za-z0-9_.-]", "_", place["name"])[:55]
        while name in self.places:
            name = f"{'body' if place['in'] == 'field' else place['in']}_{name}"
        self.schemas[name], self.places[name] = schema, place
        if required:
            self.required.append(name)


def _definition(reference: str) -> str:
    name = reference.removeprefix("#/components/schemas/")
    return re.sub(r"[^A-Za-z0-9_.-]", lambda match: f"-{ord(match[0]):x}-", name)
