"""Reads and writes the contents of Feishu's messages."""

import json
import re
from collections.abc import Sequence
from urllib.parse import quote

from gateways.channels.base import Values
from gateways.channels.formatting import Dialect, Span
from gateways.channels.messages import Incoming, Post, decode, incoming

_STYLES = {"bold": "bold", "italic": "italic", "strike": "lineThrough", "quote": "italic"}


class RichText(Dialect):
    """A `post`: rows of elements. Text and Markdown messages would obey an <at> in their text."""

    limit = 4000  # A post has 30 KB, and a request spends up to six bytes on a unit.

    def render(self, spans: Sequence[Span], depth: int = 0) -> str:
        rows: list[list[Values]] = [[]]
        for span in spans:
            marks = dict(span.marks)
            if "block" in marks:  # It needs a row to itself.
                block = {"tag": "code_block", "language": marks["block"].upper() or "TEXT"}
                rows[-1:] = [*filter(None, rows[-1:]), [{**block, "text": span.text}]]
                continue
            element: Values = (
                {"tag": "a", "href": marks["link"]} if "link" in marks else {"tag": "text"}
            )
            if styles := sorted({_STYLES[kind] for kind in marks if kind in _STYLES}):
                element["style"] = styles
            for index, line in enumerate(span.text.split("\n")):
                if index or (line and rows[-1] and rows[-1][-1]["tag"] == "code_block"):
                    rows.append([])
                if line:
                    rows[-1].append({**element, "text": line})
        filled = [row or [{"tag": "text", "text": ""}] for row in rows]
        return json.dumps({"zh_cn": {"content": filled}}, ensure_ascii=False, separators=(",", ":"))


def card(post: Post) -> Values:
    buttons = [
        {
            "tag": "button",
            "text": {"tag": "plain_text", "content": label},
            "type": "default",
            # A press does not say which thread its card is in.
            "value": {"command": command, "thread": post.place.thread},
        }
        for label, command in post.buttons
    ]
    text = {"tag": "div", "text": {"tag": "plain_text", "content": post.part.plain}}
    return {"elements": [text, {"tag": "action", "actions": buttons}]}


def press(event: Values, event_id: str) -> Incoming:
    value = event["action"]["value"]
    return incoming(
        id=event_id,
        chat=event["context"]["open_chat_id"],
        sender=event["operator"]["open_id"],
        text=value["command"],
        thread=value.get("thread"),
        button=True,
    )


def messages(event: Values, me: str) -> list[Incoming]:
    if event["sender"]["sender_type"] != "user":
        return []
    message = event["message"]
    mentions = message.get("mentions") or []
    names = {m["key"]: "" if m["id"].get("open_id") == me else f"@{m['name']}" for m in mentions}
    text, files = _read(message["message_type"], decode(message["content"]), message["message_id"])
    if not (text or files):
        return []
    # A topic is named by its first message, which is also what an answer in it can reply to.
    topic = (message.get("root_id") or message["message_id"]) if message.get("thread_id") else ""
    found = incoming(
        id=message["message_id"],
        chat=message["chat_id"],
        sender=event["sender"]["sender_id"]["open_id"],
        text=re.sub(r"@_user_\d+", lambda match: names.get(match[0], match[0]), text).strip(),
        private=message["chat_type"] == "p2p",
        addressed="" in names.values(),
        topic=topic,
        thread=topic,
        quotes=message.get("parent_id"),
        files=files,
    )
    return [found]


def _read(kind: str, body: Values, message_id: str) -> tuple[str, list[Values]]:
    def file(key: str, resource: str, name: str) -> Values:
        return {"ref": f"{quote(message_id)}/resources/{quote(key)}?type={resource}", "name": name}

    if kind == "text":
        return body["text"], []
    if kind == "image":
        return "", [file(body["image_key"], "image", "image")]
    if kind in ("file", "audio", "media"):
        return "", [file(body["file_key"], "file", body.get("file_name") or kind)]
    if kind != "post":
        return "", []
    lines = [body.get("title") or "", *("".join(map(_words, row)) for row in body["content"])]
    pictures = [item for row in body["content"] for item in row if item["tag"] == "img"]
    return "\n".join(lines).strip(), [file(p["image_key"], "image", "image") for p in pictures]


def _words(element: Values) -> str:
    if element["tag"] == "at":
        return element["user_id"]  # A key of the message's mentions.
    text, address = element.get("text", ""), element.get("href")
    return f"{text} ({address})" if address and address != text else text
