"""Which model answers, and what it costs. This is all that the runtime knows of providers."""

import math
from dataclasses import dataclass
from typing import Any

import msgspec

from monstrum.core.prepared import Param, Select
from monstrum.providers.adapters import adapters
from monstrum.providers.adapters.base import OnText
from monstrum.providers.messages import Image, ModelError, Reply, Request, Usage
from monstrum.providers.models import Provider

IMAGE_TOKENS = 6000  # More than any supported model counts for one image.
BYTES_PER_TOKEN = 3  # For estimates only. English is nearer 4, code and Chinese nearer 3.

_providers = Select(lambda: Provider.objects.filter(workspace=Param("workspace"))).derive(list)


@dataclass(frozen=True)
class Model:
    provider: Provider
    name: str

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def settings(self) -> dict[str, Any]:
        return next((entry for entry in self.provider.catalog if entry["name"] == self.name), {})

    @property
    def context_window(self) -> int | None:
        return self.settings.get("context_window")

    async def stream(self, request: Request, on_text: OnText) -> Reply:
        return await adapters[self.provider.kind].stream(self.provider, self.name, request, on_text)

    def cost(self, usage: Usage) -> int | None:
        """Nanodollars, or None when the model has no price."""
        given, produced = self.settings.get("input_price"), self.settings.get("output_price")
        if given is None or produced is None:
            return None
        return math.ceil(
            round((usage.input_tokens * given + usage.output_tokens * produced) * 1000, 3)
        )

    def worst_cost(self, input_tokens: int, output_tokens: int) -> int | None:
        """The most that so many tokens can cost, whatever is or is not cached."""
        return self.cost(Usage(input_tokens, output_tokens))


def choose(workspace_id: int, provider_id: int | None = None, name: str = "") -> Model:
    """The named model, or else the defaults. A provider of another workspace counts as none."""
    providers: list[Provider] = _providers(workspace=workspace_id)
    if not providers:
        raise ModelError("No LLM provider configured. Add one under LLM Providers, then try again.")
    provider = next((p for p in providers if p.pk == provider_id), None)
    if provider is None:
        name = "" if provider_id else name
        provider = next((p for p in providers if p.default), providers[0])
    if not (name or provider.catalog):
        raise ModelError(
            f"The provider {provider} lists no models. Add one under LLM Providers, then try again."
        )
    return Model(provider, name or provider.model_names[0])


def measure(*pieces: Any) -> tuple[int, int]:
    """The bytes of text, and the number of images, in messages, tool lists and strings."""
    size = images = 0
    for piece in pieces:
        for part in getattr(piece, "parts", [piece]):
            if isinstance(part, Image):
                images += 1
            else:
                size += len(msgspec.json.encode(part))
    return size, images


def estimate(request: Request, *produced: Any) -> Usage:
    """What to charge when the provider did not say. Never zero."""
    size, images = measure(request.system, request.tools, *request.messages)
    output = min(measure(*produced)[0] // BYTES_PER_TOKEN + 1, request.max_output_tokens)
    return Usage(size // BYTES_PER_TOKEN + images * IMAGE_TOKENS + 1, output, estimated=True)
