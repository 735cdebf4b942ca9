"""Fetches one page, and checks every redirect against the call's limits."""

import asyncio
import re
import sys
from contextlib import suppress
from pathlib import Path

from yarl import URL

from bots.tools import Denied, Output, ToolError
from monstrum.core import outbound
from resources.models import Resource
from resources.types import BoundCall
from resources.types.web.domains import Domains, parse_url, reach_of

PAGE_CHARACTERS = 25_000

_ACCEPT = "text/html, text/markdown, text/plain;q=0.9, */*;q=0.5"
_TEXT = re.compile(r"text/.*|application/(.*\+)?(json|xml|yaml|javascript)")
_parsers = asyncio.Semaphore(4)


async def fetch(call: BoundCall, resource: Resource) -> Output:
    url = parse_url(call.arguments["url"])
    limits = [
        Domains().compile(each.scope, [r for r in each.ask if "." in r]) for each in call.limits
    ]

    hops: dict[str, None] = {}

    def allow(hop: URL) -> None:
        hop = parse_url(str(hop))
        for rules in limits:
            rules.admitting(hop)
            if (why := rules.why_ask(hop)) and hop.host != url.host:
                raise Denied(f"{why} Fetch {hop} itself.")
        if hop.host != url.host:
            hops[str(hop.origin())] = None

    try:
        reply = await outbound.fetch(
            "GET",
            url,
            reach=reach_of(resource),
            allow=allow,
            headers={"Accept": _ACCEPT},
            timeout=resource.timeout_seconds,
        )
        if reply.status >= 300:
            raise ToolError(f"{reply.url.host} answered with HTTP status {reply.status}.")
        text = await _readable(reply)
    except Denied as denial:
        raise ToolError(f"Denied at a redirect: {denial}") from None
    except outbound.Blocked as denial:
        raise ToolError(f"Denied: {denial}") from None
    except outbound.OutboundError as error:
        raise ToolError(str(error)) from None
    text = _page(text, int(call.arguments.get("offset", 0)))
    if reply.url != url:
        text = f"Redirected to {reply.url}\n\n{text}"
    redirects = {"redirects": [{"url": each} for each in hops]} if hops else {}
    return Output(text, data={"web_url": str(url), **redirects})


def _page(text: str, offset: int) -> str:
    end = offset + PAGE_CHARACTERS
    if end < len(text):
        return (
            f"{text[offset:end]}\n\n[{len(text):,} characters in all. Read on with offset={end}.]"
        )
    return text[offset:] or f"There is no text here. The page has {len(text):,} characters."


async def _readable(reply: outbound.Response) -> str:
    kind = reply.headers.get("Content-Type", "text/html").partition(";")[0].strip().lower()
    if kind in ("text/html", "application/xhtml+xml"):
        return await _extract(reply.text.encode() if reply.charset else reply.body, reply.url)
    if _TEXT.fullmatch(kind):
        return reply.text
    raise ToolError(f"This is {kind[:100]}, not a web page or text, so it cannot be read.")


async def _extract(html: bytes, url: URL) -> str:
    """In a process of its own: a hostile page can keep a parser busy, and a thread cannot be killed."""
    async with _parsers:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", str(Path(__file__).with_name("readable.py")), str(url)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            text, _ = await process.communicate(html)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
    if process.returncode:
        raise ToolError("The page's HTML cannot be read.")
    return text.decode()
