"""Small ASGI pieces for routes that are served outside Django's request cycle."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec
from channels.security.websocket import WebsocketDenier
from django.conf import settings
from django.http.request import split_domain_port, validate_host

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[dict[str, Any]]]
Send = Callable[[dict[str, Any]], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]


def header(scope: Scope, name: bytes) -> str:
    return next((value.decode("latin-1") for key, value in scope["headers"] if key == name), "")


async def read_body(receive: Receive) -> bytes:
    """The whole body. The server has already bounded it."""
    chunks = []
    while True:
        message = await receive()
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)


async def start_response(
    send: Send, status: int, content_type: bytes, *more: tuple[bytes, bytes]
) -> None:
    headers = [(b"content-type", content_type), (b"cache-control", b"no-store"), *more]
    await send({"type": "http.response.start", "status": status, "headers": headers})


async def send_json(send: Send, status: int, value: Any, *headers: tuple[bytes, bytes]) -> None:
    body = msgspec.json.encode(value)
    length = (b"content-length", b"%d" % len(body))
    await start_response(send, status, b"application/json", length, *headers)
    await send({"type": "http.response.body", "body": body})


def same_origin(app: App) -> Any:
    """Cookies ride on any site's socket, so only our own pages may open one. The port counts."""

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        origin, host = header(scope, b"origin"), header(scope, b"host")
        ours = origin in settings.CSRF_TRUSTED_ORIGINS or (
            urlsplit(origin).netloc == host
            and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
        )
        await (app if ours else WebsocketDenier.as_asgi())(scope, receive, send)

    return checked


def behind_tls(app: App) -> App:
    """With an https public URL, every request came through the proxy, whatever its headers say."""
    public = urlsplit(settings.PUBLIC_URL)
    if public.scheme != "https":
        return app
    host = (b"host", public.netloc.encode("idna"))

    async def secured(scope: Scope, receive: Receive, send: Send) -> None:
        scheme = "https" if scope["type"] == "http" else "wss"
        headers = [host, *(pair for pair in scope["headers"] if pair[0] != b"host")]
        await app({**scope, "scheme": scheme, "headers": headers}, receive, send)

    return secured
