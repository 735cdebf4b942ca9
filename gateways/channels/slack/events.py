"""Reads Slack's payloads."""

import html
import re

from gateways.channels.base import Values
from gateways.channels.messages import Incoming, incoming

_BY_A_PERSON = (None, "file_share", "thread_broadcast")


def is_message(event: Values) -> bool:
    return (
        event["type"] in ("message", "app_mention")
        and event.get("subtype") in _BY_A_PERSON
        and not event.get("bot_id")
        and event.get("user") not in (None, "USLACKBOT")
    )


def messages(event: Values, me: str) -> list[Incoming]:
    """A mention comes twice, as `message` and as `app_mention`. Both give the same id."""
    if event["user"] == me:
        return []
    text, mentions = re.subn(rf"<@{re.escape(me)}(\|[^>]*)?>:? ?", "", event.get("text") or "")
    private = event.get("channel_type") == "im" or event["channel"].startswith("D")
    parent = event.get("thread_ts")
    thread = parent or (None if private else event["ts"])
    message = incoming(
        id=event["ts"],
        chat=event["channel"],
        sender=event["user"],
        text=_readable(text).strip(),
        private=private,
        addressed=bool(mentions) or event["type"] == "app_mention",
        follow_up=bool(parent) and "<@" not in text,
        topic=None if private else thread,
        thread=thread,
        # Every message of a thread names its first. One that calls on a person is for them.
        quotes=parent if mentions or private or "<@" not in text else None,
        files=[
            {"ref": file.get("url_private") or "", "name": file.get("name") or "file"}
            for file in event.get("files") or ()
        ],
    )
    return [message]


def presses(payload: Values) -> list[Incoming]:
    return [
        incoming(
            id=f"{payload['user']['id']}:{action['action_ts']}",
            chat=payload["channel"]["id"],
            sender=payload["user"]["id"],
            text=action["value"],
            thread=payload.get("message", {}).get("thread_ts"),
            private=payload["channel"]["id"].startswith("D"),
            button=True,
        )
        for action in payload["actions"]
        if "value" in action
    ]


def _readable(text: str) -> str:
    """Undo what Slack does to links, mentions and the characters &, < and >."""

    def show(match: re.Match[str]) -> str:
        target, _, label = match[1].partition("|")
        if target[0] in "@#!":
            return ("#" if target[0] == "#" else "@") + (label.lstrip("@") or target[1:])
        typed = target in (f"http://{label}", f"mailto:{label}", f"tel:{label}", label)
        return label if typed else f"{label} ({target})" if label else target

    return html.unescape(re.sub(r"<([^<>|][^<>]*)>", show, text))
