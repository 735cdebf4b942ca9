"""Reads Telegram's updates."""

from gateways.channels.base import Values
from gateways.channels.messages import Incoming, incoming

# In a group, a command that names no bot may be another bot's. These are taken as ours.
_COMMON = {"/help", "/new", "/stop", "/link", "/approve", "/deny"}
_UNREADABLE = ("voice", "audio", "video", "video_note")


def messages(message: Values, me: Values) -> list[Incoming]:
    sender = message.get("from")
    if not sender or sender.get("is_bot") or "sender_chat" in message:
        return []
    text, addressed = _without_mentions(message, me)
    if text is None:
        return []
    quoted = message.get("reply_to_message") or {}
    if "forum_topic_created" in quoted:  # Every message of a topic "replies" to its creation.
        quoted = {}
    files = [
        {"ref": message[kind]["file_id"], "name": message[kind].get("file_name") or kind}
        for kind in ("document", *_UNREADABLE)
        if kind in message
    ]
    if photo := message.get("photo"):
        files.append(
            {"ref": max(photo, key=lambda size: size["width"])["file_id"], "name": "photo"}
        )
    found = incoming(
        **_who_and_where(sender, message),
        id=str(message["message_id"]),
        text="/help" if text.split()[:1] == ["/start"] else text,
        addressed=addressed or quoted.get("from", {}).get("id") == me["id"],
        quotes=str(quoted.get("message_id", "")),
        files=files,
        tainted="forward_origin" in message,
        sent_at=message.get("date"),
    )
    return [found] if found.text or files or addressed else []


def presses(query: Values) -> list[Incoming]:
    if not ("data" in query and "message" in query):
        return []
    where = _who_and_where(query["from"], query["message"])
    return [incoming(**where, id=f"press:{query['id']}", text=query["data"], button=True)]


def _who_and_where(sender: Values, message: Values) -> Values:
    topic = str(message["message_thread_id"]) if message.get("is_topic_message") else ""
    return {
        "chat": str(message["chat"]["id"]),
        "chat_title": message["chat"].get("title"),
        "private": message["chat"]["type"] == "private",
        "sender": str(sender["id"]),
        "sender_name": f"{sender.get('first_name', '')} {sender.get('last_name', '')}".strip(),
        "topic": topic,
        "thread": topic,
    }


def _without_mentions(message: Values, me: Values) -> tuple[str | None, bool]:
    """The text, or None for another bot's command, and whether it calls on this bot."""
    # Entities count UTF-16 units.
    text = (message.get("text") or message.get("caption") or "").encode("utf-16-le")
    entities = message.get("entities") or message.get("caption_entities") or []
    name, addressed = me["username"].lower(), False
    for entity in sorted(entities, key=lambda entity: -entity["offset"]):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        word, _, target = text[start:end].decode("utf-16-le").partition("@")
        if entity["type"] == "bot_command" and start == 0:
            if target and target.lower() != name:
                return None, False
            if not (target or word.lower() in _COMMON):
                continue
        elif entity["type"] == "mention" and target.lower() == name:
            end += 2 * text.startswith(b" \0", end)
        else:
            continue
        text, addressed = text[:start] + word.encode("utf-16-le") + text[end:], True
    return text.decode("utf-16-le").strip(), addressed
