"""Published prices, from the list that genai-prices ships. Nothing here uses the network.

The list takes a second to load, so it is read only for a provider that may be on it.
"""

import math
import re
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from monstrum.providers.messages import Usage

# Their addresses also serve whatever model a customer has deployed.
_SELF_HOSTED = {"modal"}


@dataclass(frozen=True)
class Rates:
    """USD per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    request: float = 0  # USD per million requests.

    def cost(self, usage: Usage) -> int:
        """Nanodollars, rounded up."""
        read = min(usage.cached_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - read)
        micro = (
            (usage.input_tokens - read - written) * self.input
            + read * self.cache_read
            + written * self.cache_write
            + usage.output_tokens * self.output
            + (self.request if usage.total else 0)
        )
        return math.ceil(round(micro * 1000, 3))

    def dearest(self) -> "Rates":
        """As if every input token were billed in the most expensive way."""
        most = max(self.input, self.cache_read, self.cache_write)
        return Rates(most, self.output, most, most, self.request)


class Listing:
    """One model on a vendor's price list."""

    def __init__(self, vendor: str, info: Any) -> None:
        self.vendor = vendor
        self.context_window: int | None = info.context_window
        self._info = info
        self._hour: tuple[datetime | None, list[Any]] = (None, [])

    def rates(self, at: datetime, input_tokens: int = 0) -> Rates:
        return _rates(self._info.get_prices(at), input_tokens)

    def ceiling(self, at: datetime, input_tokens: int) -> Rates:
        """The highest rates of any tier up to this size, at any time in the next day."""
        hour = at.replace(minute=0, second=0, microsecond=0)
        if self._hour[0] != hour:
            coming = (self._info.get_prices(hour + timedelta(minutes=30 * n)) for n in range(51))
            self._hour = hour, list({id(each): each for each in coming}.values())
        every = [_rates(each, size) for each in self._hour[1] for size in (0, input_tokens)]
        return Rates(*(max(getattr(each, f.name) for each in every) for f in fields(Rates)))


@lru_cache(4096)
def find(base_url: str, price_list: str, model: str) -> Listing | None:
    """The address decides whose prices apply, never the model's name: a server of one's own may
    run a model that a vendor also sells. `price_list` names the vendor behind a gateway."""
    if not (price_list or base_url.lower().startswith("https://")):
        return None
    from genai_prices.data_snapshot import get_snapshot

    vendors = get_snapshot().providers
    for vendor in vendors:
        if vendor.id == price_list or (not price_list and _serves(vendor, base_url.lower())):
            info = vendor.find_model(model.lower().removeprefix("models/"), all_providers=vendors)
            if info and _is_priced(info, model):
                return Listing(vendor.name, info)
            break
    return None


def _serves(vendor: Any, url: str) -> bool:
    found = None if vendor.id in _SELF_HOSTED else re.match(vendor.api_pattern, url)
    # Many patterns stop short of the end of the host, and would match api.openai.com.example.org.
    return bool(found and (found[0][-1] in "/:." or url[found.end() :][:1] in ("", "/", ":")))


def _is_priced(info: Any, model: str) -> bool:
    """The list has no figures both for free models and for those that are not sold by the token."""
    if model.endswith(":free"):
        return True
    every = (
        [each.prices for each in info.prices] if isinstance(info.prices, list) else [info.prices]
    )
    return all(each.input_mtok is not None and each.output_mtok is not None for each in every)


def _rates(prices: Any, input_tokens: int) -> Rates:
    def rate(name: str, otherwise: float = 0) -> float:
        price = vars(prices).get(name)
        if price is None:
            return otherwise
        if hasattr(price, "tiers"):  # Past a tier's start, its rate applies to every token.
            reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
            price = reached[-1] if reached else price.base
        return float(price)

    given = rate("input_mtok")
    return Rates(
        given,
        rate("output_mtok"),
        rate("cache_read_mtok", given),
        rate("cache_write_mtok", given),
        rate("requests_kcount") * 1000,
    )
