"""Drive turns over the console's chat socket, and print one JSON line of measurements.

    uv run python benchmarks/socket_load.py --url http://127.0.0.1:8000/ws/1/bots/plain/chat/ \
        --key USERNAME:PASSWORD --pid PID

The options are those of turn_load.py. As in a browser, a socket stays open between turns. Each
turn starts a conversation, so the model gets as little context as from /v1/chat/completions.
"""

import argparse
import asyncio
from collections.abc import AsyncIterator

import aiohttp
from turn_load import main
from yarl import URL

idle: list[aiohttp.ClientWebSocketResponse] = []
session: dict[str, str] = {}
signing_in = asyncio.Lock()


async def sign_in(url: URL, key: str) -> dict[str, str]:
    username, _, password = key.partition(":")
    page = url.with_path("/accounts/login/")
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        async with http.get(page) as form:
            token = form.cookies["monstrum_csrf"].value
        fields = {"login": username, "password": password, "csrfmiddlewaretoken": token}
        async with http.post(page, data=fields, allow_redirects=False) as done:
            cookie = f"monstrum_session={done.cookies['monstrum_session'].value}"
    return {"Cookie": cookie, "Origin": str(url.origin())}


async def socket_turn(http: aiohttp.ClientSession, args: argparse.Namespace) -> AsyncIterator[str]:
    async with signing_in:
        session.update(session or await sign_in(URL(args.url), args.key))
    socket = idle.pop() if idle else await http.ws_connect(args.url, headers=session)
    await socket.send_json({"type": "open"})
    await socket.send_json({"type": "send", "text": args.prompt})
    while (frame := await socket.receive_json()).get("status") != "completed":
        if frame["type"] == "error" or frame.get("status") in ("failed", "cancelled"):
            raise RuntimeError(frame)
        if frame["type"] == "delta":
            yield frame["text"]
    idle.append(socket)


if __name__ == "__main__":
    main(socket_turn)
