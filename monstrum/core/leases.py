"""A claim on a row is a lease with an attempt number, so a stale owner's writes are refused."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import models, transaction
from django.utils import timezone

from monstrum.core.db import db

logger = logging.getLogger(__name__)


class Leased(models.Model):
    attempt = models.PositiveIntegerField(default=0)
    lease_until = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True


L = TypeVar("L", bound=Leased)


class LeaseLost(Exception):
    """Someone else owns the row now, or it was cancelled."""


def expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def free() -> models.Q:
    return models.Q(lease_until=None) | models.Q(lease_until__lt=timezone.now())


@transaction.atomic
def claim(rows: "models.QuerySet[L]", key: object, **values: Any) -> L | None:
    """Take the row with this key if it is among `rows` and nobody holds it."""
    taken = rows.filter(free(), pk=key).update(
        attempt=models.F("attempt") + 1, lease_until=expiry(), **values
    )
    return rows.model._default_manager.get(pk=key) if taken else None


def write(row: Leased, **values: Any) -> None:
    """Change a claimed row, or raise `LeaseLost`. Pass `lease_until=None` to give it up."""
    mine = (
        type(row)._default_manager.filter(pk=row.pk, attempt=row.attempt).exclude(lease_until=None)
    )
    if not mine.update(**{"lease_until": expiry(), **values}):
        raise LeaseLost
    for name, value in values.items():
        setattr(row, name, value)


@dataclass(eq=False)
class _Hold:
    row: Leased
    lost: Callable[[], object]


_holds: set[_Hold] = set()
_heart: asyncio.Task[None] | None = None


@contextmanager
def hold(row: Leased, lost: Callable[[], object] | None = None) -> Iterator[None]:
    """Keep a lease renewed. If it is lost, call `lost`, or else cancel the calling coroutine."""
    global _heart
    task = asyncio.current_task()
    assert task
    _holds.add(held := _Hold(row, lost or task.cancel))
    if _heart is None or _heart.done():
        _heart = asyncio.create_task(_beat())
    try:
        yield
    finally:
        _holds.discard(held)


async def _beat() -> None:
    while _holds:
        await asyncio.sleep(settings.LEASE_SECONDS / 5)
        if not _holds:
            return
        try:
            lost = await db(_renew, [*_holds])
        except DatabaseError:
            logger.exception("Leases could not be renewed")
            continue
        for held in _holds.intersection(lost):
            if held.row.lease_until is not None:  # None: its owner gave it up meanwhile.
                _holds.discard(held)
                held.lost()


def _renew(holds: list[_Hold]) -> list[_Hold]:
    """Renew with one statement per model and attempt number. Return the holds that are gone."""
    groups: dict[tuple[type[Leased], int], list[_Hold]] = defaultdict(list)
    for held in holds:
        groups[type(held.row), held.row.attempt].append(held)
    lost = []
    for (model, attempt), group in groups.items():
        keys = [held.row.pk for held in group]
        mine = model._default_manager.filter(pk__in=keys, attempt=attempt).exclude(lease_until=None)
        with transaction.atomic():
            # A row that is locked is being written by its owner. Waiting for it could deadlock.
            mine.filter(pk__in=mine.select_for_update(skip_locked=True).values("pk")).update(
                lease_until=expiry()
            )
        kept = set(mine.values_list("pk", flat=True))
        lost += [held for held in group if held.row.pk not in kept]
    return lost
