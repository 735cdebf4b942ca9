"""The search engines. Each is one request, and a way to read its answer."""

import asyncio
import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
from yarl import URL

from bots.tools import ToolError
from monstrum.core import outbound
from resources.types import Secret

MAX_HITS = 10
MAX_SNIPPET = 1000


@dataclass(frozen=True)
class Hit:
    title: str
    url: str
    snippet: str


@dataclass(frozen=True)
class Engine:
    label: str
    url: str
    request: Callable[[URL, str, str], dict[str, Any]]  # From the address, the query and the key.
    read: Callable[[outbound.Response], list[Hit]]
    needs_key: bool = False
    refused: str = "Check the API key."  # What to do about a 401 or 403.


class _Result(msgspec.Struct):
    url: str = ""
    title: str | None = None
    content: str | None = None
    description: str | None = None


class _Results(msgspec.Struct):
    results: list[_Result]


class _Brave(msgspec.Struct):
    web: _Results | None = None  # Absent when nothing was found.


def _read_results(reply: outbound.Response) -> list[Hit]:
    found = msgspec.json.decode(reply.body, type=_Results).results
    return [Hit(each.title or "", each.url, each.content or "") for each in found]


def _read_brave(reply: outbound.Response) -> list[Hit]:
    def plain(text: str | None) -> str:
        return html.unescape(re.sub("</?strong>", "", text or ""))

    web = msgspec.json.decode(reply.body, type=_Brave).web
    return [Hit(plain(r.title), r.url, plain(r.description)) for r in (web.results if web else ())]


def _read_duckduckgo(reply: outbound.Response) -> list[Hit]:
    import lxml.html

    hits = []
    page = lxml.html.fromstring(f"<html>{reply.text}")
    for result in page.find_class("result"):
        links, snippets = result.find_class("result__a"), result.find_class("result__snippet")
        if links and "result--ad" not in result.classes:
            link = links[0].get("href", "")
            snippet = snippets[0].text_content() if snippets else ""
            hits.append(Hit(links[0].text_content(), URL(link).query.get("uddg", link), snippet))
    return hits


ENGINES = {
    "duckduckgo": Engine(
        "DuckDuckGo",
        "https://html.duckduckgo.com",
        lambda base, query, key: {"method": "POST", "url": base / "html/", "data": {"q": query}},
        _read_duckduckgo,
        refused="It limits automated searches. Try later, or choose another engine.",
    ),
    "searxng": Engine(
        "SearXNG",
        "",
        lambda base, query, key: {
            "method": "GET",
            "url": base / "search" % {"q": query, "format": "json"},
        },
        _read_results,
        refused="Add json to search.formats in its settings.yml.",
    ),
    "brave": Engine(
        "Brave Search",
        "https://api.search.brave.com",
        lambda base, query, key: {
            "method": "GET",
            "url": base / "res/v1/web/search" % {"q": query, "count": MAX_HITS},
            "headers": {"X-Subscription-Token": key, "Accept": "application/json"},
        },
        _read_brave,
        needs_key=True,
    ),
    "tavily": Engine(
        "Tavily",
        "https://api.tavily.com",
        lambda base, query, key: {
            "method": "POST",
            "url": base / "search",
            "headers": {"Authorization": f"Bearer {key}"},
            "json": {"query": query, "max_results": MAX_HITS},
        },
        _read_results,
        needs_key=True,
    ),
}


async def search(config: dict[str, Any], secret: Secret, query: str) -> list[Hit]:
    engine, key = ENGINES[config["search_engine"]], secret.get("api_key", "")
    if engine.needs_key and not key:
        raise ToolError(f"{engine.label} needs an API key. Add one to the resource.")
    request = engine.request(URL(config["search_url"]), query, key)
    try:
        # No redirects: in SearXNG a query such as `!!g text` is one, to a site of the model's choice.
        reply = await outbound.fetch(**request, reach=outbound.TYPED_BY_ADMINISTRATOR, redirects=0)
        if reply.status != 200:
            # DuckDuckGo answers 202 with a puzzle, and Brave 422 to a wrong key.
            advice = engine.refused if reply.status in (202, 401, 403, 422) else ""
            raise ToolError(
                f"{engine.label} answered with HTTP status {reply.status}. {advice}".strip()
            )
        hits = await asyncio.to_thread(engine.read, reply)
    except outbound.OutboundError as error:
        raise ToolError(str(error)) from None
    except ValueError:
        raise ToolError(f"The answer is not one of {engine.label}. Check the address.") from None
    return [
        Hit(" ".join(hit.title.split()), hit.url, " ".join(hit.snippet.split())[:MAX_SNIPPET])
        for hit in hits
        if hit.url.startswith(("http://", "https://"))
    ][:MAX_HITS]
