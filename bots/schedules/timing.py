"""When a cron expression fires. The preview and the dispatcher both ask here."""

import difflib
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, time
from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from monstrum.core.errors import Invalid

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_SIMPLE = {
    "hourly": r"(?P<minute>\d+) \* \* \* \*",
    "daily": r"(?P<minute>\d+) (?P<hour>\d+) \* \* \*",
    "weekly": r"(?P<minute>\d+) (?P<hour>\d+) \* \* (?P<weekday>[0-6])",
    "monthly": r"(?P<minute>\d+) (?P<hour>\d+) (?P<day>[12]?\d|30|L) \* \*",
}
_DAY_MINUTES = 24 * 60


@cache
def zones() -> dict[str, str]:
    """IANA names, keyed in lower case."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def clean_zone(text: str) -> str:
    if name := zones().get(text.strip().lower()):
        return name
    close = difflib.get_close_matches(text.lower(), zones(), 1)
    hint = f"Did you mean {zones()[close[0]]}?" if close else "Use a name such as Asia/Shanghai."
    raise Invalid(f"{text} is not a timezone. {hint}")


def clean_cron(text: str) -> str:
    cron = _MACROS.get(text.strip().lower()) or " ".join(text.upper().split())
    if len(cron.split()) != 5:
        raise Invalid("A cron has five fields: minute, hour, day of month, month and day of week.")
    try:
        fires = next_time(cron, "UTC", datetime.now(UTC))
    except CronSimError as error:
        raise Invalid(f"{error}: {cron} is not valid, or never fires.") from None
    if not fires:
        raise Invalid(f"{cron} never fires.")
    return cron


def times(cron: str, zone: str, after: datetime) -> Iterator[datetime]:
    """The moments after `after`, in UTC."""
    for local in CronSim(cron, after.astimezone(ZoneInfo(zone))):
        # In the hour that a clock change repeats, cronsim gives the first pass, which is over.
        if (moment := local.astimezone(UTC)) > after:
            yield (after := moment)


def next_time(cron: str, zone: str, after: datetime) -> datetime | None:
    return next(times(cron, zone, after), None)


def shortest_gap(cron: str) -> int:
    """The fewest minutes that can lie between two firings by the clock, up to a day."""
    parsed = CronSim(cron, datetime.now(UTC))
    marks = sorted(hour * 60 + minute for hour in parsed.hours for minute in parsed.minutes)
    return min(b - a for a, b in zip(marks, [*marks[1:], marks[0] + _DAY_MINUTES], strict=True))


@lru_cache(1024)
def describe(cron: str, zone: str) -> str:
    return f"{CronSim(cron, datetime.now(UTC)).explain()} ({zone})"


def from_simple(simple: Mapping[str, Any]) -> str:
    frequency, at = simple["frequency"], simple.get("time", time(9))
    if frequency == "hourly":
        return f"{simple.get('minute', 0)} * * * *"
    day = simple.get("day", 1) if frequency == "monthly" else "*"
    weekday = simple.get("weekday", 1) if frequency == "weekly" else "*"
    return f"{at.minute} {at.hour} {'L' if day == 31 else day} * {weekday}"


def to_simple(cron: str) -> dict[str, Any]:
    for frequency, pattern in _SIMPLE.items():
        if match := re.fullmatch(pattern, cron):
            parts = {k: 31 if v == "L" else int(v) for k, v in match.groupdict().items()}
            if "hour" in parts:
                clock = f"{parts.pop('hour'):02}:{parts.pop('minute'):02}"
                return {"frequency": frequency, "time": clock, **parts}
            return {"frequency": frequency, **parts}
    return {"frequency": "cron"}
