"""The one outbound HTTP client. It connects only to addresses that it has checked."""

import asyncio
import atexit
import ipaddress
import socket
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from monstrum.core import loop

MAX_BYTES = 5 * 2**20
MAX_REDIRECTS = 5
# Under the five seconds after which uvicorn, Node and llama.cpp close an idle connection: a POST
# that meets one just as it closes fails, and cannot safely be sent again.
KEEP_ALIVE_SECONDS = 3
_METADATA = {ipaddress.ip_address(a) for a in ("fd00:ec2::254", "100.100.100.200", "168.63.129.16")}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_SAFE_ACROSS_ORIGINS = {"accept", "accept-language", "user-agent"}

resolver_class: Callable[[], AbstractResolver] = aiohttp.ThreadedResolver


class OutboundError(Exception):
    """The message is fit to show: it names the host, never a path, query or header."""


class Blocked(OutboundError):
    pass


@dataclass(frozen=True)
class Reach:
    """Which addresses a request may go to. The default is for destinations a model chose."""

    private: bool = False
    networks: tuple[str, ...] = ()  # Private ranges that are allowed nevertheless.

    def check(self, text: str) -> None:
        address = ipaddress.ip_address(text.partition("%")[0])
        if isinstance(address, ipaddress.IPv6Address):
            if address in _NAT64:
                address = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
            else:
                address = address.ipv4_mapped or address.sixtofour or address
        if address.is_link_local or address.is_multicast or address in _METADATA:
            raise Blocked(f"{address} is a link-local, multicast or metadata address.")
        listed = any(address in ipaddress.ip_network(net, strict=False) for net in self.networks)
        if not (self.private or listed or address.is_global):
            raise Blocked(f"{address} is not a public address, and its network is not listed.")


PUBLIC = Reach()
TYPED_BY_ADMINISTRATOR = Reach(private=True)


class _CheckedResolver(AbstractResolver):
    def __init__(self, reach: Reach) -> None:
        self.reach = reach

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await resolver_class().resolve(host, port, family)
        for result in results:
            self.reach.check(result["host"])
        return results

    async def close(self) -> None:
        pass


_sessions: dict[Reach, aiohttp.ClientSession] = {}


def session(reach: Reach) -> aiohttp.ClientSession:
    """A pooled session on the process's loop, for streams. Pass `allow_redirects=False`."""

    def checked_socket(info: Any) -> socket.socket:  # Literal addresses skip the resolver.
        family, kind, protocol, _, address = info
        reach.check(address[0])
        return socket.socket(family, kind, protocol)

    if reach not in _sessions:
        _sessions[reach] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=KEEP_ALIVE_SECONDS,
                resolver=_CheckedResolver(reach),
                socket_factory=checked_socket,
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=15),
            headers={"User-Agent": "Monstrum"},
        )
    return _sessions[reach]


async def close() -> None:
    while _sessions:
        await _sessions.popitem()[1].close()


@atexit.register
def _close_at_exit() -> None:
    if _sessions and loop.get().is_running():
        loop.call(close())


async def resolve(host: str, port: int, reach: Reach) -> list[str]:
    """The checked addresses of a host, for protocols other than HTTP."""
    results = await _CheckedResolver(reach).resolve(host, port, socket.AF_UNSPEC)
    return [result["host"] for result in results]


@dataclass(frozen=True)
class Response:
    status: int
    url: URL
    headers: Mapping[str, str]
    body: bytes
    charset: str | None

    @property
    def text(self) -> str:
        try:
            return self.body.decode(self.charset or "utf-8-sig", "replace")
        except LookupError:
            raise OutboundError(f"{self.url.host} sent an unknown character set.") from None


async def fetch(
    method: str,
    url: str | URL,
    *,
    reach: Reach,
    allow: Callable[[URL], object] | None = None,
    headers: Mapping[str, str] | None = None,
    redirects: int = MAX_REDIRECTS,
    max_bytes: int = MAX_BYTES,
    timeout: float = 30,
    **body: Any,
) -> Response:
    """Make one bounded request; `body` is aiohttp's `json` or `data`.

    `allow` sees every URL, redirects too, and raises to stop. Only GET follows redirects.
    """
    target, headers = URL(url), dict(headers or {})
    try:
        async with asyncio.timeout(timeout):
            for _ in range(redirects + 1):
                if target.scheme not in ("http", "https") or not target.host:
                    raise Blocked("Only http and https addresses can be fetched.")
                if allow:
                    allow(target)
                async with session(reach).request(
                    method, target, headers=headers, allow_redirects=False, **body
                ) as reply:
                    moved = (
                        reply.status in (301, 302, 303, 307, 308) and "Location" in reply.headers
                    )
                    if not (moved and method == "GET" and redirects):
                        data = await read(reply, max_bytes)
                        return Response(reply.status, target, reply.headers, data, reply.charset)
                    following = target.join(URL(reply.headers["Location"]))
                if _origin(following) != _origin(target):
                    headers = {
                        k: v for k, v in headers.items() if k.lower() in _SAFE_ACROSS_ORIGINS
                    }
                    body = {}
                target = following
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise OutboundError(explain(error, target)) from None
    raise OutboundError(f"{target.host} redirected more than {redirects} times.")


async def read(reply: aiohttp.ClientResponse, max_bytes: int = MAX_BYTES) -> bytes:
    data = bytearray()
    async for chunk in reply.content.iter_any():
        data += chunk
        if len(data) > max_bytes:
            raise OutboundError(f"The reply from {reply.url.host} is over {max_bytes:,} bytes.")
    return bytes(data)


def explain(error: BaseException, where: str | URL) -> str:
    """Why a connection failed, without the URL's path or query, which can hold a secret."""
    if isinstance(error, OutboundError):
        return str(error)
    place = where.host_port_subcomponent if isinstance(where, URL) else where
    cause = getattr(error, "certificate_error", None) or getattr(error, "os_error", None) or error
    if isinstance(error, aiohttp.ClientConnectorDNSError) or isinstance(cause, socket.gaierror):
        return f"The name of {place} does not resolve."
    if isinstance(cause, ConnectionRefusedError):
        return f"{place} refused the connection."
    if isinstance(cause, TimeoutError):
        return f"{place} did not answer in time."
    if isinstance(cause, ssl.SSLError):
        return f"The TLS connection to {place} failed ({cause.reason})."
    return f"The connection to {place} failed ({type(cause).__name__})."


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.host, url.port
