"""Stacked bars, as numbers that `history/_chart.html` turns into SVG."""

from collections.abc import Callable
from dataclasses import dataclass

from bots.history.usage import Period

COLOURS = 5  # The first bots get one each, and the rest share the next.


@dataclass(frozen=True)
class Bar:
    """In a drawing that is one unit wide for each day, and 100 high."""

    x: float
    y: float
    height: float
    colour: int
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    total: str
    ticks: list[str]  # From the top of the axis down.
    bars: list[Bar]


def stacked(period: Period, counter: str, title: str, show: Callable[[int], str]) -> Chart:
    top = _round_up(max(getattr(figures, counter) for figures in period.days.values()))
    bars = []
    for x, (day, whole) in enumerate(period.days.items()):
        named = [
            (share.name, getattr(share.days.get(day), counter, 0))
            for share in period.bots[:COLOURS]
        ]
        others = ("Other bots", getattr(whole, counter) - sum(amount for _, amount in named))
        height = 0
        for colour, (name, amount) in enumerate([*named, others]):
            if amount > 0:
                height += amount
                y, label = round(100 - height * 100 / top, 3), f"{day}, {name}: {show(amount)}"
                bars.append(Bar(x + 0.12, y, round(amount * 100 / top, 3), colour, label))
    ticks = [show(top), show(top // 2), show(0)] if bars else []
    return Chart(title, show(getattr(period.total, counter)), ticks, bars)


def _round_up(most: int) -> int:
    """A round number that is not below `most`, and whose half is whole."""
    unit = 10 ** (len(str(most)) - 1)
    return next(step * unit for step in (2, 4, 6, 8, 10) if step * unit >= most)
