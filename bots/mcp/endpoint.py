"""`/mcp/{bot}`: who may connect. Each request stands alone, so any process can serve it."""

import asyncio
from importlib import import_module

from django.conf import settings
from django.http import Http404
from django.http.request import split_domain_port, validate_host

from bots.access import get_bot
from bots.mcp.calls import Caller
from monstrum.core import asgi
from monstrum.core.db import db
from monstrum.workspaces.access import authenticate
from monstrum.workspaces.authentication import BAD_TOKEN

_INVALID_REQUEST = -32600


def identify(authorization: str, slug: str) -> Caller | None:
    """None for a bad token. Raises `Http404` for a bot that its holder may not use."""
    found = authenticate(authorization)
    return Caller(found[1], get_bot(found[1], slug)) if found else None


async def serve(scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
    async def refuse(status: int, message: str, *headers: tuple[bytes, bytes]) -> None:
        error = {"code": _INVALID_REQUEST, "message": message}
        await asgi.send_json(send, status, {"jsonrpc": "2.0", "id": None, "error": error}, *headers)

    origin, slug = asgi.header(scope, b"origin"), scope["url_route"]["kwargs"]["slug"]
    host, _ = split_domain_port(origin.partition("://")[2])
    if origin and not validate_host(host, settings.ALLOWED_HOSTS):
        return await refuse(403, "Pages of other sites may not call this endpoint.")
    try:
        caller = await db(identify, asgi.header(scope, b"authorization"), slug)
    except Http404:
        return await refuse(404, "There is no bot with this slug. GET /v1/models lists them.")
    if caller is None:
        return await refuse(401, BAD_TOKEN, (b"www-authenticate", b'Bearer realm="Monstrum"'))
    if scope["method"] != "POST":
        return await refuse(405, "Use POST: there are no sessions.", (b"allow", b"POST"))
    # The SDK takes half a second to import, which neither start-up nor the event loop can spare.
    server = await asyncio.to_thread(import_module, "bots.mcp.server")
    return await server.answer(caller, scope, receive, send)
