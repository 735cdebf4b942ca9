"""Where a URL first appeared. One that the model did not compose cannot carry data out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote_plus
from uuid import UUID

from django.db.models import TextField
from django.db.models.functions import Cast
from yarl import URL

from bots.history.models import Message, Task
from bots.tools import RunContext

MAX_MESSAGES = 200  # Of those that mention the host. A URL that first appears later asks.

_TOKEN = re.compile(r"[^\s<>\"`\[\]|\u3000-\u303f\uff00-\uffef]+")
_SCHEME = re.compile("https?://", re.IGNORECASE)
_WORD = re.compile(r"[^\W_]{3,}")
_PUNCTUATION = ".,;:!?)*_'"


def voucher(context: RunContext, url: URL) -> str:
    """Why this URL is not the model's own, in words. Empty if it may be."""
    for row in _mentions(context, url):
        if row.role == "tool":
            if _web_result_offers(row, url):
                return "a URL from a web result"
        elif row.role == "user" and row.task and _written_by_member(row.task):
            if _holds(row.task.instruction, url):
                return "a URL from a member's message"
        elif _spells(str(row.parts), url):
            break
    return ""


def _mentions(context: RunContext, url: URL) -> Iterator[Message]:
    """The messages of this conversation and its callers' that may hold the URL, oldest first."""
    conversations: list[UUID | None] = [context.conversation_id]
    task_id = context.task_id
    while task_id and (parent := Task.objects.filter(children=task_id).first()):
        conversations.append(parent.conversation_id)
        task_id = parent.pk
    rows = Message.objects.filter(conversation__in=filter(None, conversations))
    if url.host == url.raw_host:  # Stored JSON escapes the letters of an international name.
        rows = rows.alias(text=Cast("parts", TextField())).filter(text__icontains=url.host)
    return iter(rows.select_related("task").order_by("id")[:MAX_MESSAGES])


def _written_by_member(task: Task) -> bool:
    if task.parent_id or task.audience != "members":
        return False
    if task.source == "schedule":
        return bool(task.origin.get("schedule", {}).get("by_member"))
    # In a chat, only an attachment taints a task, and the instruction does not include it.
    return task.source == "chat" or (
        task.source in ("api", "openai", "gateway", "retry") and not task.tainted
    )


def _web_result_offers(row: Message, url: URL) -> bool:
    """Whether the result holds the URL, other than as an echo of what the model had sent."""
    if "web_url" in row.data:
        asked = URL(row.data["web_url"])
        sent, same_site = unquote_plus(asked.raw_path_qs).strip("/"), asked.host == url.host
    elif "web_query" in row.data:
        sent, same_site = row.data["web_query"].strip(), False
    else:
        return False
    if not _holds(row.parts[0]["text"], url) or _spells(sent, url):
        return False
    given = row.task.instruction if row.task and _written_by_member(row.task) else ""
    own = _words(sent) - _words(given)
    in_path = not same_site and sent.casefold() in unquote_plus(url.raw_path).casefold()
    return not (own & _words(unquote_plus(url.raw_query_string)) or (own and in_path))


def _holds(text: str, url: URL) -> bool:
    """Whether the text has this very URL. A part of a longer one is another URL."""
    if not all(word in text for word in re.findall("[A-Za-z0-9]{3,}", url.path)):
        return False  # The usual case, without parsing every link of a page.
    wanted, names = _key(url), {url.host or "", url.raw_host or ""}
    for token in _TOKEN.findall(text):
        if not any(name in token.lower() for name in names):
            continue
        scheme = _SCHEME.search(token)
        rest = token[scheme.end() :] if scheme else token.lstrip("(*_'")
        shortest = len(rest.rstrip(_PUNCTUATION))
        for end in range(shortest, min(len(rest), shortest + 4) + 1):
            with suppress(ValueError):
                if _key(URL(f"{url.scheme}://{rest[:end]}")) == wanted:
                    return True
    return False


def _spells(text: str, url: URL) -> bool:
    """Whether the text has the URL's letters and digits in a row, however it is punctuated."""
    return _letters(f"{url.host_port_subcomponent}{url.raw_path_qs}") in _letters(text)


def _key(url: URL) -> tuple[str | None, str]:
    return url.host_port_subcomponent, url.raw_path_qs


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unquote_plus(unquote_plus(text))).casefold()


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
