"""Builds the request for an operation. An argument fills its own place and no other."""

import json
import re
from base64 import b64encode
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import urlencode

from yarl import URL

from bots.tools import Arguments, Output, ToolError
from monstrum.core import outbound
from resources.models import Resource
from resources.types import BoundCall, Secret
from resources.types.http import paths
from resources.types.http.openapi import FORM

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_BINARY = re.compile(r"(image|audio|video|font)/|application/(octet-stream|pdf|g?zip)")


async def call(call: BoundCall, resource: Resource, secret: Secret) -> Output:
    route = call.operation.extra
    method, pinned = route["method"], call.binding.scope.get("arguments", {})
    path = paths.fill(
        route, _path_values(route, call.arguments), pinned.get(call.operation.name, ())
    )
    paths.check_unambiguous(route, path, (tool.get("extra", {}) for tool in resource.discovered))
    url, headers, body = _build(resource.config, route, path, call.arguments)
    try:
        reply = await send(
            resource.config, secret, method, url, headers, resource.timeout_seconds, data=body
        )
    except ToolError as error:
        unknown = "" if method in ("GET", "HEAD") else " If the request arrived, it may have run."
        raise ToolError(f"{error}{unknown}") from None
    kind = reply.headers.get("Content-Type", "")
    text = f"[{kind}, {len(reply.body):,} bytes]" if _BINARY.match(kind) else text_of(reply)
    moved = f"Location: {reply.headers['Location']}\n" if "Location" in reply.headers else ""
    return Output(
        f"HTTP {reply.status}\n{moved}{text}".strip(),
        is_error=reply.status >= 300,
        data={"method": method, "path": url.raw_path, "status": reply.status},
    )


async def send(
    config: dict[str, Any],
    secret: Secret,
    method: str,
    url: URL,
    headers: dict[str, str] | None = None,
    timeout: float = 20,
    redirects: int = 0,  # A redirect could lead from a granted operation to any other.
    data: bytes | None = None,
) -> outbound.Response:
    headers, name = dict(headers or {}), config["auth_name"]
    if key := secret.get("api_key"):
        match config["auth"]:
            case "bearer":
                headers["Authorization"] = f"Bearer {key}"
            case "basic":
                headers["Authorization"] = "Basic " + b64encode(f"{name}:{key}".encode()).decode()
            case "header":
                headers[name] = key
            case "query":
                url = url.update_query({name: key})
    try:
        return await outbound.fetch(
            method,
            url,
            reach=outbound.TYPED_BY_ADMINISTRATOR,
            headers=headers,
            redirects=redirects,
            timeout=timeout,
            data=data,
        )
    except outbound.OutboundError as error:
        raise ToolError(str(error)) from None


def text_of(reply: outbound.Response) -> str:
    try:
        return reply.text
    except outbound.OutboundError as error:
        raise ToolError(str(error)) from None


def _path_values(route: dict[str, Any], arguments: Arguments) -> dict[str, str]:
    places = route["places"].items()
    return {key: _joined(arguments[key], place) for key, place in places if place["in"] == "path"}


def _build(
    config: dict[str, Any], route: dict[str, Any], path: str, arguments: Arguments
) -> tuple[URL, dict[str, str], bytes | None]:
    base, places = URL(config["base_url"]), route["places"]
    taken = {config["auth_name"], *base.query, *(place["name"] for place in places.values())}
    headers, query = {}, [*base.query.items()]
    body: Any = {} if any(place["in"] == "field" for place in places.values()) else None
    for key, value in arguments.items():
        place = places[key]
        name = place["name"]
        if place["in"] == "body":
            body = value
        elif place["in"] == "field":
            body[name] = value
        elif place["in"] == "path" or value is None:
            continue
        elif place["in"] == "query":
            query += _pairs(place, value, taken)
        elif (text := _joined(value, place)).isprintable():
            headers[name] = text
        else:
            raise ToolError(f"Not sent: {key} holds a line break or a control character.")
    url = base.with_path(base.raw_path.rstrip("/") + path, encoded=True).with_query(query)
    if body is None:
        return url, headers, None
    return url, {**headers, "Content-Type": route["media"]}, _encode(route["media"], body).encode()


def _pairs(place: dict[str, Any], value: Any, taken: Collection[str]) -> Iterator[tuple[str, str]]:
    name, style = place["name"], place["style"]
    if style == "deepObject":
        yield from _nested(name, value)
    elif style == "json" or not (place["explode"] and isinstance(value, dict | list)):
        yield name, _joined(value, place)
    elif isinstance(value, list):
        yield from ((name, _text(item)) for item in value)
    else:
        for key, item in value.items():
            if key.partition("[")[0].strip().casefold() in {each.casefold() for each in taken}:
                raise ToolError(f"Not sent: {name} may not set the parameter {key}.")
            yield key, _text(item)


def _nested(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _nested(f"{name}[{key}]", item)
    elif isinstance(value, list):
        for item in value:
            yield from _nested(name, item)
    elif value is not None:
        yield name, _text(value)


def _joined(value: Any, place: dict[str, Any]) -> str:
    if place.get("style") == "json":
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        between = "=" if place.get("explode") else ","
        return ",".join(f"{key}{between}{_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return _DELIMITERS.get(place.get("style", ""), ",").join(map(_text, value))
    return _text(value)


def _encode(media: str, body: Any) -> str:
    if media.startswith(FORM) and isinstance(body, dict):
        return urlencode([pair for key, item in body.items() for pair in _nested(key, item)])
    return json.dumps(body, ensure_ascii=False) if "json" in media else _text(body)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
