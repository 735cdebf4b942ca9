"""The spending limits that apply to a run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bots.tools import RunContext
from monstrum.core.registry import Registry


@dataclass(frozen=True)
class Cap:
    key: str  # Names the pot and its period, such as "embed:7:2027-01-02".
    limit: int | None  # Nanodollars. None only counts, so that a limit set later knows the spend.
    label: str  # Such as "The daily cap of the embedded chat".


# Limits from higher apps, asked before each model call.
sources = Registry[Callable[[RunContext], Iterable[Cap]]]()
