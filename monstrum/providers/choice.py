"""Which model answers, and what it costs. This is all that the runtime knows of providers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from django.utils import timezone

from monstrum.core.prepared import Param, Select
from monstrum.providers import prices, quirks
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

    @cached_property
    def settings(self) -> dict[str, Any]:
        return next((entry for entry in self.provider.catalog if entry["name"] == self.name), {})

    @cached_property
    def listing(self) -> prices.Listing | None:
        return prices.find(self.provider.base_url, self.provider.price_list, self.name)

    @property
    def context_window(self) -> int | None:
        own = self.settings.get("context_window")
        return own or (self.listing.context_window if self.listing else None)

    @property
    def max_output_tokens(self) -> int | None:
        """The most that the model accepts as an output limit, where that is known."""
        return self.settings.get("max_output_tokens") or quirks.of(self.name).max_output_tokens

    async def stream(self, request: Request, on_text: OnText) -> Reply:
        adapter, wanted = adapters[self.provider.kind], request.max_output_tokens
        limit = max(min(wanted, self.max_output_tokens or wanted), adapter.min_output_tokens)
        request = msgspec.structs.replace(request, max_output_tokens=limit)
        return await adapter.stream(self.provider, self.name, request, on_text)

    def rates(self, input_tokens: int = 0) -> prices.Rates | None:
        """What a request of this size pays now: one's own prices, or else the published ones."""
        if self._own_rates or not self.listing:
            return self._own_rates
        return self.listing.rates(timezone.now(), input_tokens)

    def cost(self, usage: Usage) -> int | None:
        """Nanodollars, or None when the model has no price."""
        rates = self.rates(usage.input_tokens)
        return rates.cost(usage) if rates else None

    def worst_cost(self, input_tokens: int, output_tokens: int) -> int | None:
        """The most that so many tokens can cost, whatever is or is not cached."""
        rates = self._own_rates
        if not rates and self.listing:
            rates = self.listing.ceiling(timezone.now(), input_tokens)
        if output_tokens:
            output_tokens = max(output_tokens, adapters[self.provider.kind].min_output_tokens)
        return rates.dearest().cost(Usage(input_tokens, output_tokens)) if rates else None

    @cached_property
    def _own_rates(self) -> prices.Rates | None:
        own = self.settings
        if (given := own.get("input_price")) is None:
            return None
        read, write = adapters[self.provider.kind].cache_factors
        if self.listing and (listed := self.listing.rates(timezone.now())).input:
            read, write = listed.cache_read / listed.input, listed.cache_write / listed.input
        return prices.Rates(
            given,
            own["output_price"],
            own.get("cache_read_price", given * read),
            own.get("cache_write_price", given * write),
        )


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
