"""`POST /hooks/<key>`. It is plain ASGI, because platforms give up on a slow acknowledgement."""

from typing import Any

from django.urls import re_path

from gateways import inbox
from gateways.accounts import channel_of
from gateways.channels.messages import ChannelError, Rejected, parsing
from monstrum.core import asgi
from monstrum.core.db import db

_route: Any = re_path  # Typed for Django's views, not for ASGI applications.


async def hook(scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
    try:
        await asgi.send_json(send, 200, await _take(scope, await asgi.read_body(receive)))
    except Rejected as refusal:
        await asgi.send_json(send, refusal.status, {"detail": str(refusal)})
    except ChannelError:
        await asgi.send_json(send, 503, {"detail": "The gateway is not ready. Send it again."})


async def _take(scope: asgi.Scope, body: bytes) -> dict[str, Any]:
    if scope["method"] != "POST":
        raise Rejected(405, "Use POST.")
    gateway = await db(inbox.find_gateway, scope["url_route"]["kwargs"]["key"])
    if not (gateway and gateway.kind.takes_webhooks(gateway.config)):
        raise Rejected(404, "No gateway takes webhooks at this address.")
    headers = {key.decode("latin-1"): value.decode("latin-1") for key, value in scope["headers"]}
    if headers.get("content-type", "").startswith("multipart/"):  # Uploads have a higher limit.
        raise Rejected(415, "Send JSON.")
    with parsing():
        received = await channel_of(gateway).receive(headers, body)
    if received.messages and (closed := await db(inbox.store, gateway, received.messages)):
        return {**received.answer, "status": "ignored", "detail": closed}
    return received.answer


endpoints = [_route(r"^hooks/(?P<key>\w+)/?$", hook)]
