"""The documents that Slack is given: the app's manifest, and a message with buttons."""

from django.utils.text import slugify

from gateways.channels.base import Values
from gateways.channels.messages import Post

_SCOPES = [
    *("app_mentions:read", "channels:history", "channels:read", "chat:write", "files:read"),
    *("groups:history", "groups:read", "im:history", "mpim:history", "reactions:write"),
    *("users:read", "users:read.email"),
]
_EVENTS = ["app_mention", "message.channels", "message.groups", "message.im", "message.mpim"]


def manifest(name: str, webhook_url: str) -> Values:
    """Without a URL, the app uses Socket Mode."""
    target = {"request_url": webhook_url} if webhook_url else {}
    return {
        "display_information": {"name": name[:35]},
        "features": {
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "bot_user": {"display_name": slugify(name)[:80] or "bot", "always_online": True},
        },
        "oauth_config": {"scopes": {"bot": _SCOPES}},
        "settings": {
            "event_subscriptions": {**target, "bot_events": _EVENTS},
            "interactivity": {"is_enabled": True, **target},
            "socket_mode_enabled": not webhook_url,
        },
    }


def blocks(post: Post) -> list[Values]:
    # Unless it is verbatim, a section turns the word @channel into a mention.
    text = {"type": "mrkdwn", "text": post.part.markup, "verbatim": True}
    buttons = [
        {
            "type": "button",
            "text": {"type": "plain_text", "text": label},
            "action_id": label.lower(),
            "value": command,
        }
        for label, command in post.buttons
    ]
    return [{"type": "section", "text": text}, {"type": "actions", "elements": buttons}]
