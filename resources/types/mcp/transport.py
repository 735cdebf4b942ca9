"""Carries the MCP SDK's requests over the one outbound client, with its checks and limits."""

from collections.abc import AsyncIterator

import aiohttp
import httpx2
from yarl import URL

from bots.tools import ToolError
from monstrum.core import outbound
from resources.types.mcp.tokens import Bearer

_DECODED = (b"content-encoding", b"content-length", b"transfer-encoding")


class Transport(httpx2.AsyncBaseTransport):
    """`problem` keeps why the last request failed, which the SDK's own errors do not say."""

    def __init__(self, bearer: Bearer) -> None:
        self.bearer, self.problem = bearer, ""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, asks = URL(str(request.url), encoded=True), request.method == "POST"
        try:
            token = await self.bearer.current() if asks else self.bearer.token
            reply = await self._send(request, url, token)
            if reply.status == 401 and asks and self.bearer.oauth:  # Refused, so it has not run.
                reply.release()
                reply = await self._send(request, url, await self.bearer.renew(token))
        except ToolError as error:
            self.problem = str(error)
            raise httpx2.ConnectError(self.problem) from None
        except (aiohttp.ClientError, OSError, outbound.OutboundError) as error:
            self.problem = (
                f"{outbound.explain(error, url)} Check the URL, and that the server is running."
            )
            raise httpx2.ConnectError(self.problem) from None
        if asks:
            self.problem = self._refusal(reply) if reply.status in (401, 403) else ""
        headers = [(k, v) for k, v in reply.raw_headers if k.lower() not in _DECODED]
        return httpx2.Response(reply.status, headers=headers, stream=_Body(reply, self))

    async def _send(self, request: httpx2.Request, url: URL, token: str) -> aiohttp.ClientResponse:
        headers = [(k, v) for k, v in request.headers.items() if k != "accept-encoding"]
        if token and _origin(url) == _origin(URL(self.bearer.url)):
            headers.append(("Authorization", f"Bearer {token}"))
        return await outbound.session(outbound.TYPED_BY_ADMINISTRATOR).request(
            request.method,
            url,
            headers=headers,
            data=await request.aread() or None,
            allow_redirects=False,
        )

    def _refusal(self, reply: aiohttp.ClientResponse) -> str:
        challenge = reply.headers.get("WWW-Authenticate", "")
        if "insufficient_scope" in challenge:
            advice = f"It needs more OAuth scopes: {challenge[:300]}"
        elif self.bearer.oauth:
            advice = "Connect it again on the resource's page."
        elif "resource_metadata" in challenge:
            advice = "It offers OAuth: turn on Sign in with OAuth, or enter a valid API key."
        else:
            advice = "Enter a valid API key."
        return f"The server rejected the credential ({reply.status}). {advice}"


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


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port
