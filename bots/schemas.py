from typing import Any

from django.utils.text import slugify
from rest_framework import serializers

from bots import access
from bots.models import Bot
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Dollars, ModelSchema, Named, Text
from monstrum.providers import services as providers


def _limit(label: str, most: int, help_text: str) -> serializers.IntegerField:
    return serializers.IntegerField(
        label=label,
        min_value=1,
        max_value=most,
        required=False,
        help_text=help_text,
        style={"width": 4},
    )


class BotSchema(ModelSchema):
    slug = serializers.SlugField(
        max_length=100,
        allow_unicode=True,
        required=False,
        help_text="Its name in addresses, and its model name in the OpenAI API.",
        style={"width": 6},
    )
    description = Text(
        rows=2,
        max_length=2000,
        help_text="One or two sentences on its job. The model reads this too.",
    )
    system_prompt = Text(
        rows=6,
        max_length=200_000,
        placeholder="You are a careful operations engineer.",
        help_text="Replaces the base template only. The description and its resources are always added.",
    )
    provider = Named(
        providers.in_workspace,
        label="LLM provider",
        required=False,
        allow_null=True,
        style={"placeholder": "Use workspace default provider", "width": 4},
    )
    temperature = serializers.FloatField(
        min_value=0,
        max_value=2,
        required=False,
        allow_null=True,
        help_text="Lower is steadier. Empty uses the model's own.",
        style={"width": 4},
    )
    fallback_provider = Named(
        providers.in_workspace,
        required=False,
        allow_null=True,
        style={"placeholder": "The same provider", "width": 4},
    )
    monthly_budget_usd = Dollars(label="Monthly budget (USD)")
    task_budget_usd = Dollars(label="Budget for one task (USD)")
    max_iterations = _limit("Max iterations", 200, "Model calls in one task.")
    max_output_tokens = _limit("Max output tokens", 1_000_000, "For one model call.")
    timeout_seconds = _limit("Timeout (seconds)", 24 * 3600, "For one task.")

    class Meta:
        model = Bot
        fields = [
            *("name", "slug", "description", "system_prompt", "status"),
            *("provider", "model", "temperature"),
            *("max_iterations", "max_output_tokens", "timeout_seconds"),
            *("fallback_provider", "fallback_model", "lock_model"),
            *("monthly_budget_usd", "task_budget_usd"),
            *("reasoning_mode", "auto_memory", "self_scheduling", "read_only", "greeting"),
        ]
        extra_kwargs = {
            "name": {"style": {"placeholder": "Ops Inspector", "width": 6}},
            "model": {"style": {"placeholder": "The provider's first model", "width": 4}},
        }

    def validate_temperature(self, value: float | None) -> float | None:
        if value != value:
            raise Invalid("A valid number is required.")
        return value

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        others = access.in_workspace(self.context["actor"].workspace_id)
        for field in attrs.keys() & {"name", "slug"}:
            with at(field):
                self.unique(others, field, attrs[field])
        if self.instance is None and "slug" not in attrs:
            stem = slugify(attrs["name"]) or slugify(attrs["name"], allow_unicode=True) or "bot"
            taken = set(others.filter(slug__startswith=stem[:90]).values_list("slug", flat=True))
            candidates = (stem[:100], *(f"{stem[:90]}-{n}" for n in range(2, len(taken) + 2)))
            attrs["slug"] = next(slug for slug in candidates if slug not in taken)
        return attrs
