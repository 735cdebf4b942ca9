"""Builds the request for an operation. An argument fills its own place and no other."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import quote, unquote, urlencode

from aiohttp import BasicAuth
from yarl import URL

from bots.tools import Arguments, Output, ToolError
from monstrum.core import outbound
from resources.models import Resource
from resources.types import Secret
from resources.types.http.openapi import FORM

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
_BINARY = re.compile(r"(image|audio|video|font)/|application/(octet-stream|pdf|g?zip)")


async def call(
    resource: Resource, secret: Secret, route: dict[str, Any], arguments: Arguments
) -> Output:
    url, headers, body = build(resource.config, route, arguments)
    method = route["method"]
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
                headers["Authorization"] = BasicAuth(name, key, "utf-8").encode()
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


def build(
    config: dict[str, Any], route: dict[str, Any], arguments: Arguments
) -> tuple[URL, dict[str, str], bytes | None]:
    base, places = URL(config["base_url"]), route["places"]
    taken = {config["auth_name"], *base.query, *(place["name"] for place in places.values())}
    segments, headers, query = {}, {}, [*base.query.items()]
    body: Any = {} if any(place["in"] == "field" for place in places.values()) else None
    for key, value in arguments.items():
        place = places[key]
        name = place["name"]
        if place["in"] == "body":
            body = value
        elif place["in"] == "field":
            body[name] = value
        elif place["in"] == "path":
            segments[name] = _segment(key, _joined(value, place))
        elif value is None:
            continue
        elif place["in"] == "query":
            query += _pairs(place, value, taken)
        elif (text := _joined(value, place)).isprintable():
            headers[name] = text
        else:
            raise ToolError(f"Not sent: {key} holds a line break or a control character.")
    # Some documents tell two operations on one path apart with a fragment.
    pieces = re.split("{([^}]*)}", route["path"].partition("#")[0])
    path = "".join(
        segments[piece] if index % 2 else quote(piece, safe="/:@,;=!$&'()*+%")
        for index, piece in enumerate(pieces)
    )
    url = base.with_path(base.raw_path.rstrip("/") + path, encoded=True).with_query(query)
    if body is None:
        return url, headers, None
    return url, {**headers, "Content-Type": route["media"]}, _encode(route["media"], body).encode()


def _segment(key: str, text: str) -> str:
    """Servers differ in when they decode a path, so a step upwards is refused in any spelling."""
    steps = re.split(r"[/\\;]", unquote(unquote(text)))
    if any(step.strip() in ("", ".", "..") for step in steps):
        raise ToolError(f"Not sent: {key} is part of the path, so it cannot be empty, . or ..")
    return quote(text, safe=",")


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
