"""The inbox and the outbox are queues of lines: in order within one, side by side across them."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from gateways.models import Inbound, Outbound
from monstrum.core import leases
from monstrum.core.db import db

T = TypeVar("T")

KEEP = timedelta(days=30)

_turn = asyncio.Semaphore(2)


async def step(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """One transaction of background work.

    A backlog waits here and not in the database's queue, where acknowledgements would wait behind it.
    """
    async with _turn:
        return await db(transaction.atomic(function), *args, **kwargs)


def heads(model: Any) -> Any:
    """The first pending row of each line, where nobody holds it."""
    pending = model.objects.filter(status="pending")
    earlier = pending.filter(
        gateway=OuterRef("gateway"), line=OuterRef("line"), pk__lt=OuterRef("pk")
    )
    return pending.filter(leases.free(), ~Exists(earlier)).order_by("pk")


def claim(rows: Any, key: object) -> Any:
    """Take a row that is among `rows`, and read its gateway and bot as they are now."""
    row = rows.select_related("gateway__bot").filter(pk=key).first()
    if row is None:
        return None
    unchanged = rows.model.objects.filter(pk=key, attempt=row.attempt, status="pending")
    row.attempt, row.lease_until = row.attempt + 1, leases.expiry()
    return row if unchanged.update(attempt=row.attempt, lease_until=row.lease_until) else None


def pass_on(row: Inbound | Outbound, start: Callable[[int], object]) -> None:
    """Start the row behind this one. Call it once this one's end has been committed."""
    waiting = type(row).objects.filter(gateway=row.gateway_id, line=row.line, status="pending")
    if following := waiting.order_by("pk").values_list("pk", flat=True).first():
        start(following)


def prune() -> None:
    """Platforms redeliver for a day at most. Tasks and the audit log are kept regardless."""
    for model in (Inbound, Outbound):
        old = model.objects.filter(created_at__lt=timezone.now() - KEEP).exclude(status="pending")
        if keys := [*old.order_by().values_list("pk", flat=True)[:500]]:
            model.objects.filter(pk__in=keys).delete()
