"""Carries the MCP SDK's requests over the one outbound client, with its checks and limits."""

from collections.abc import AsyncIterator

import aiohttp
import httpx2
from yarl import URL

from monstrum.core import outbound

_DECODED = (b"content-encoding", b"content-length", b"transfer-encoding")


class Transport(httpx2.AsyncBaseTransport):
    """`problem` keeps why the last request failed, which the SDK's own errors do not say."""

    problem = ""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = URL(str(request.url), encoded=True)
        try:
            reply = await outbound.session(outbound.TYPED_BY_ADMINISTRATOR).request(
                request.method,
                url,
                headers=[(k, v) for k, v in request.headers.items() if k != "accept-encoding"],
                data=await request.aread() or None,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError, outbound.OutboundError) as error:
            self.problem = (
                f"{outbound.explain(error, url)} Check the URL, and that the server is running."
            )
            raise httpx2.ConnectError(self.problem) from None
        if request.method == "POST":
            self.problem = ""
            if reply.status in (401, 403):
                self.problem = (
                    f"The server rejected the credential ({reply.status}). Enter a valid API key."
                )
        headers = [(k, v) for k, v in reply.raw_headers if k.lower() not in _DECODED]
        return httpx2.Response(reply.status, headers=headers, stream=_Body(reply, self))


class _Body(httpx2.AsyncByteStream):
    def __init__(self, reply: aiohttp.ClientResponse, transport: Transport) -> None:
        self.reply, self.transport = reply, transport

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            async for chunk in self.reply.content.iter_any():
                if (size := size + len(chunk)) > outbound.MAX_BYTES:
                    self.transport.problem = "The server's reply is over 5 MB."
                    raise httpx2.ReadError(self.transport.problem)
                yield chunk
        except (aiohttp.ClientError, OSError) as error:
            raise httpx2.ReadError(outbound.explain(error, self.reply.url)) from None

    async def aclose(self) -> None:
        self.reply.release()
