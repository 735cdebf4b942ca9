"""Addresses and amounts. Amounts are exact: fractions here, integers on the chain, never floats."""

import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

from rest_framework import serializers

from bots.tools import Denied
from monstrum.core.errors import Invalid

ADDRESS = "^0x[0-9a-fA-F]{40}$"
AMOUNT = r"^[0-9]{1,50}(\.[0-9]{1,40})?$"


def checksummed(text: str) -> str:
    """Raises `ValueError`. Mixed case is a checksum, and a wrong one means a typing mistake."""
    from eth_utils import to_checksum_address

    if not re.fullmatch(ADDRESS, text):
        raise ValueError(f"{text[:60]} is not an address: 0x and 40 hexadecimal digits.")
    address, digits = to_checksum_address(text), text[2:]
    if text != address and digits not in (digits.lower(), digits.upper()):
        raise ValueError(f"The checksum of {text} is wrong. Copy the address again.")
    return address


def written(amount: Fraction) -> str:
    whole, part = divmod(int(amount * 10**40), 10**40)
    return f"{whole}.{part:040}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class Asset:
    symbol: str
    decimals: int = 18
    address: str = ""  # Empty for the chain's own coin.

    def units(self, amount: str) -> int:
        exact = Fraction(amount) * 10**self.decimals
        if exact.denominator != 1:
            raise Denied(
                f"{self.symbol} has {self.decimals} decimal places, and {amount} has more."
            )
        if not 0 < exact < 2**256:
            raise Denied("The amount must be above zero, and fit into 256 bits.")
        return int(exact)

    def amount(self, units: int) -> str:
        return written(Fraction(units, 10**self.decimals))


def assets_of(config: dict[str, Any]) -> list[Asset]:
    return [Asset(config["symbol"]), *(Asset(**token) for token in config["tokens"])]


def find_asset(config: dict[str, Any], name: str | None) -> Asset | None:
    """By symbol or address. Without a name, the chain's own coin."""
    wanted = (name or config["symbol"]).strip().casefold()
    named = (
        a for a in assets_of(config) if wanted in (a.symbol.casefold(), a.address.lower() or 0)
    )
    return next(named, None)


class AddressField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        if type(data) is int and 2**100 < data < 2**160:  # YAML reads an unquoted one as a number.
            raise Invalid('Put the address in quotes: "0x...".')
        try:
            return checksummed(super().to_internal_value(data))
        except ValueError as error:
            raise Invalid(str(error)) from None


class AmountField(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        text = f"{Decimal(repr(data)):f}" if isinstance(data, float) else data
        if not re.fullmatch(AMOUNT, text := super().to_internal_value(text)):
            raise Invalid("Enter an amount in whole units, such as 0.25.")
        return written(Fraction(text))
