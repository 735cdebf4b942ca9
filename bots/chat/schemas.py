import re
from typing import Any

from rest_framework import serializers
from yarl import URL

from bots.chat.models import Embed
from monstrum.core.errors import Invalid
from monstrum.core.schema import Dollars, Lines, ModelSchema, Schema

_HOST = re.compile(r"(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*")


class ModelChoiceSchema(Schema):
    provider = serializers.CharField(
        required=False, allow_blank=True, help_text="A provider's name. Empty: the bot's own."
    )
    model = serializers.CharField(
        required=False, allow_blank=True, help_text="One of the models that the provider lists."
    )


class ConversationChangeSchema(ModelChoiceSchema):
    title = serializers.CharField(max_length=200, required=False)


class NewShareSchema(Schema):
    tool_details = serializers.BooleanField(
        label="Include tool details",
        default=False,
        help_text="Tool calls with their arguments and results, plans and error messages.",
    )


def _origin(text: str) -> str:
    """It goes into a Content-Security-Policy, so nothing but an origin may get through."""
    try:
        url = URL(text if "://" in text else f"https://{text}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not _HOST.fullmatch(url.raw_host or ""):
        raise Invalid(f"{text} is not a site's address. Write it like https://www.example.org.")
    if url.path_qs not in ("", "/") or url.user:
        raise Invalid(f"A whole site is allowed or not, so write {url.origin()} and no more.")
    return str(url.origin())


class EmbedSchema(ModelSchema):
    enabled = serializers.BooleanField(label="Let visitors chat with this bot", required=False)
    origins = Lines(
        "https://www.example.org",
        label="Allowed origins",
        max_length=50,
        help_text="The sites that may show the chat, one a line. https://*.example.org allows "
        "its subdomains. Anyone who has the chat's address can also open it directly.",
    )
    messages_per_minute = serializers.IntegerField(
        label="Messages a minute",
        min_value=1,
        max_value=10_000,
        required=False,
        help_text="From one network address.",
        style={"width": 4},
    )
    messages_per_hour = serializers.IntegerField(
        label="Messages an hour",
        min_value=1,
        max_value=1_000_000,
        required=False,
        help_text="From all visitors together.",
        style={"width": 4},
    )
    daily_cap_usd = Dollars(label="Daily cap (USD)", help_text="Starts again at 00:00 UTC.")

    class Meta:
        model = Embed
        fields = ["enabled", "origins", "messages_per_minute", "messages_per_hour", "daily_cap_usd"]

    def validate_origins(self, value: Any) -> list[str]:
        return list(dict.fromkeys(map(_origin, value)))
