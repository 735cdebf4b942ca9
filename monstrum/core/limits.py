"""Rate limits that hold across processes."""

import hashlib
import time

from monstrum.core import prepared
from monstrum.core.models import RateWindow


def allow(key: str, count: int, seconds: int) -> bool:
    """Count one attempt, and say whether it is among the first `count` of this fixed window.

    A transaction that is rolled back takes the attempt with it.
    """
    ends = (int(time.time()) // seconds + 1) * seconds
    digest = hashlib.sha256(f"{key}/{ends}".encode(errors="replace")).hexdigest()
    (total,) = prepared.tally(RateWindow, {"key": digest}, {"count": 1}, initial={"ends": ends})
    return total <= count


def forget_past() -> None:
    RateWindow.objects.filter(ends__lt=time.time()).delete()
