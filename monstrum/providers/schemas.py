import math
from collections import Counter
from typing import Any

from rest_framework import serializers

from monstrum.core.errors import Invalid
from monstrum.core.schema import Address, Choice, ModelSchema, Name, Schema, Secret
from monstrum.providers.adapters import adapters
from monstrum.providers.models import Provider


class Price(serializers.FloatField):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"required": False, "min_value": 0, "max_value": 100_000, **kwargs})

    def to_internal_value(self, data: Any) -> float:
        value = super().to_internal_value(data)
        return value if math.isfinite(value) else self.fail("invalid")


class CatalogEntry(Schema):
    name = serializers.CharField(label="Model", max_length=200, style={"placeholder": "llama3.2"})
    input_price = Price(label="Input price")
    output_price = Price(label="Output price")
    cache_read_price = Price(label="Cache read")
    cache_write_price = Price(label="Cache write")
    context_window = serializers.IntegerField(
        label="Context (tokens)", required=False, min_value=512
    )
    max_output_tokens = serializers.IntegerField(label="Max output", required=False, min_value=16)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if "name" not in attrs:
            raise Invalid({"name": "This field is required."})
        if ("input_price" in attrs) != ("output_price" in attrs):
            raise Invalid("Give both the input and the output price, or neither.")
        if "input_price" not in attrs and attrs.keys() & {"cache_read_price", "cache_write_price"}:
            raise Invalid("Cache prices need an input and an output price beside them.")
        return attrs


class ProviderSchema(ModelSchema):
    name = Name(style={"placeholder": "local", "width": 4})
    kind = Choice([], default="openai-compatible", style={"width": 8})
    base_url = Address(
        label="Base URL",
        max_length=500,
        required=False,
        style={"placeholder": "http://127.0.0.1:11434/v1"},
    )
    api_key = Secret(
        label="API key",
        help_text="Stored encrypted, and never shown again. Local servers often need none.",
    )
    has_api_key = serializers.SerializerMethodField()
    price_list = Choice(
        [
            ("openai", "OpenAI"),
            ("anthropic", "Anthropic"),
            ("google", "Google"),
            ("deepseek", "DeepSeek"),
            ("openrouter", "OpenRouter"),
        ],
        label="Published prices",
        required=False,
        allow_blank=True,
        style={"placeholder": "Those of the vendor at this address, if any"},
        help_text="For a gateway or proxy, choose the vendor behind it.",
    )
    models = CatalogEntry(
        many=True,
        source="catalog",
        required=False,
        help_text="The first is the default. Prices are in USD per million tokens, and replace the published ones. "
        "Leave the list empty to have it fetched from the provider.",
    )

    class Meta:
        model = Provider
        fields = [
            "name",
            "kind",
            "base_url",
            "api_key",
            "has_api_key",
            "price_list",
            "models",
            "default",
        ]
        extra_kwargs = {"default": {"label": "Use as the workspace's default provider"}}

    def get_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = super().get_fields()  # Higher apps add kinds when they start.
        fields["kind"].choices = [(kind, adapter.label) for kind, adapter in adapters.items()]
        return fields

    def get_has_api_key(self, provider: Provider) -> bool:
        return bool(provider.api_key)

    def validate_name(self, name: str) -> str:
        return self.unique(
            Provider.objects.filter(workspace=self.context["actor"].workspace_id), "name", name
        )

    def validate_models(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        for name, count in Counter(entry["name"] for entry in entries).items():
            if count > 1:
                raise Invalid(f"{name} is listed twice. Keep one row for it.")
        return entries

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if self.instance is None and "base_url" not in attrs:
            attrs["base_url"] = adapters[attrs["kind"]].default_url
            if not attrs["base_url"]:
                raise Invalid({"base_url": "Enter the server's address. It usually ends in /v1."})
        return attrs
