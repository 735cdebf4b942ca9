"""Money is stored as whole nanodollars: a token can cost less than a millionth of a dollar."""

from decimal import Decimal

NANOS = 10**9


def to_nanos(usd: Decimal | float) -> int:
    return int(Decimal(str(usd)) * NANOS)


def to_usd(nanos: int) -> Decimal:
    return Decimal(nanos) / NANOS


def display(nanos: int | None) -> str:
    usd = to_usd(nanos or 0)
    if 0 < usd < Decimal("0.0001"):
        return "<$0.0001"
    return f"${usd:.4f}" if 0 < usd < Decimal("0.1") else f"${usd:,.2f}"
