"""What has been sent. Daily limits and nonces rest on these rows, so they hold across processes."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from fractions import Fraction
from uuid import UUID

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from bots.tools import Denied
from monstrum.core.db import db
from resources.models import Resource
from resources.types import Limit
from resources.types.web3.values import written
from resources.wallets.models import Transfer, Wallet

HOLD_SECONDS = 45  # After that, the holder counts as dead. At worst, the node refuses a nonce.
_NODE_LAG = timedelta(seconds=60)


def check_amount(resource: Resource, limit: Limit, asset: str, amount: str) -> None:
    """Raise `Denied` unless this much more fits the limit."""
    if not (rules := limit.scope.get("limits")):
        return
    rule = next((each for each in rules if each["asset"].casefold() == asset.casefold()), None)
    if rule is None:
        raise Denied(f"The limits do not list {asset}, so it cannot be sent.")
    if (most := rule.get("per_call")) and Fraction(amount) > Fraction(most):
        raise Denied(f"{amount} {asset} is over the limit of {most} for one transfer.")
    if most := rule.get("per_day"):
        rows = _counted(resource).filter(asset__iexact=asset).values_list("limit_keys", "amount")
        left = Fraction(most) - sum(Fraction(sent) for keys, sent in rows if limit.key in keys)
        if Fraction(amount) > left:
            raise Denied(
                f"{amount} {asset} is over the limit of {most} in 24 hours: "
                f"{written(max(left, Fraction(0)))} is left."
            )


@transaction.atomic
def reserve(transfer: Transfer, limits: Sequence[Limit]) -> None:
    """Store a transfer if it fits every limit. Raises `Denied`."""
    resource = Resource.objects.select_for_update(no_key=True).get(pk=transfer.resource_id)
    for limit in limits:
        check_amount(resource, limit, transfer.asset, transfer.amount)
    fees = [transfer.max_fee, *_counted(resource).values_list("max_fee", flat=True)]
    most, coin = resource.config["max_fees_per_day"], resource.config["symbol"]
    if sum(map(Fraction, fees)) > Fraction(most):
        raise Denied(
            f"A fee of up to {transfer.max_fee} {coin} would pass the resource's limit of "
            f"{most} for fees in 24 hours."
        )
    transfer.save(force_insert=True)


def mark(transfer: Transfer, state: Transfer.State) -> None:
    transfer.state = state
    transfer.save(update_fields=["state"])


def lowest_nonce(wallet: Wallet) -> int:
    """A node behind a load balancer may not know yet what it has just accepted."""
    recent = wallet.transfers.filter(created_at__gt=timezone.now() - _NODE_LAG)
    accepted = recent.exclude(state__in=[Transfer.State.UNKNOWN, Transfer.State.REJECTED])
    last = accepted.aggregate(last=Max("nonce"))["last"]
    return 0 if last is None else last + 1


@asynccontextmanager
async def turn(chain_id: int, address: str, holder: UUID) -> AsyncIterator[Wallet]:
    """One sender at a time, so that a refused transaction leaves no gap in the nonces."""
    wallet, _ = await db(Wallet.objects.get_or_create, chain_id=chain_id, address=address)
    row = Wallet.objects.filter(pk=wallet.pk)

    def take() -> int:
        now = timezone.now()
        until = now + timedelta(seconds=HOLD_SECONDS)
        return row.filter(held_until__lte=now).update(holder=holder, held_until=until)

    try:
        while not await db(take):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        yield wallet
    finally:
        await db(row.filter(holder=holder).update, holder=None, held_until=timezone.now())


def _counted(resource: Resource) -> QuerySet[Transfer]:
    since = timezone.now() - timedelta(hours=24)
    rows = Transfer.objects.filter(resource=resource, created_at__gt=since)
    return rows.exclude(state=Transfer.State.REJECTED)
