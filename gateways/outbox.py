"""Stores what is to be said, then delivers it, at least once and in order within a chat."""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from gateways import lines
from gateways.accounts import channel_of
from gateways.channels.formatting import literal
from gateways.channels.messages import ChannelError, Place, Post
from gateways.models import Gateway, Outbound, Posted
from monstrum.audit import log as audit
from monstrum.core import leases, work
from monstrum.core.actor import Actor
from monstrum.core.text import storable
from monstrum.inbox.services import notify

JOB = "gateway-outbox"
PATIENCE = timedelta(hours=24)
LONGEST_PAUSE = 300

Status = Outbound.Status
logger = logging.getLogger(__name__)


def queue(
    gateway: Gateway,
    key: str,
    place: Place,
    text: str,
    kind: Outbound.Kind = Outbound.Kind.NOTICE,
    **fields: Any,
) -> None:
    """Store one delivery per `key`, in the caller's transaction."""
    if gateway.kind.sends(gateway.config):
        where = {"line": place.chat, "thread": place.thread, "reply_to": place.message}
        values = {"kind": kind, "text": storable(text), **where, **fields}
        row, new = Outbound.objects.get_or_create(values, gateway=gateway, key=key)
        if new:
            work.wake(JOB, row.pk)


def backoff(failures: int, error: ChannelError) -> float:
    """Seconds until the next try."""
    doubling = settings.RETRY_SECONDS * 2 ** min(failures - 1, 20)
    return max(min(doubling, LONGEST_PAUSE), min(error.retry_after, PATIENCE.total_seconds()))


def due() -> Any:
    return _ready().values_list("pk", flat=True)[:1000]


async def run(key: str) -> None:
    with suppress(leases.LeaseLost):
        while row := await lines.step(lambda: lines.claim(_ready(), key)):
            with leases.hold(row):
                pause = await _try(row)
            if pause is None or pause > 2 * settings.SWEEP_SECONDS:  # Then the sweep finds it.
                return
            await asyncio.sleep(pause + 0.01)


def _ready() -> Any:
    return lines.heads(Outbound).filter(next_try_at__lte=timezone.now())


async def _try(row: Outbound) -> float | None:
    """Send the parts that have not gone yet. Returns the pause before another try, if any."""
    try:
        if not (row.gateway.enabled and row.gateway.kind.sends(row.gateway.config)):
            raise ChannelError("The gateway is disabled or has nowhere to send.", permanent=True)
        channel = channel_of(row.gateway)
        parts = await asyncio.to_thread(channel.split, row.text)
        for index in range(row.parts_sent, len(parts)):
            post = Post(
                Place(row.line, row.thread, "" if index else row.reply_to),
                parts[index],
                f"{row.nonce[:20]}{index}",
                row.kind,
                str(row.task or ""),
                row.buttons if index == len(parts) - 1 else (),
            )
            await lines.step(_sent, row, await channel.send(post), last=index == len(parts) - 1)
        if row.status == Status.PENDING:
            raise ChannelError("There is nothing to send.", permanent=True)
        return None
    except ChannelError as error:
        return await lines.step(_failed, row, error)
    except (LookupError, TypeError, ValueError, AttributeError):
        logger.exception("The %s of %s failed", row, row.gateway)
        unexpected = "It failed unexpectedly. The server's log says why."
        return await lines.step(_failed, row, ChannelError(unexpected, permanent=True))


def _sent(row: Outbound, external_id: str, *, last: bool) -> None:
    if last:
        _close(row, Status.DELIVERED, "", parts_sent=row.parts_sent + 1)
    else:
        leases.write(row, parts_sent=row.parts_sent + 1)
    Posted.objects.create(outbound=row, external_id=external_id)


def _failed(row: Outbound, error: ChannelError) -> float | None:
    now, gateway = timezone.now(), row.gateway
    if not (error.permanent or now - row.queued_at > PATIENCE):
        # A platform that says how long to wait is pacing us, not failing.
        pause = backoff(1 if error.retry_after else row.tries + 1, error)
        later = {"next_try_at": now + timedelta(seconds=pause), "lease_until": None}
        leases.write(row, tries=row.tries + 1, error=str(error), **later)
        return pause
    _close(row, Status.FAILED, str(error))
    notify(
        gateway.workspace_id,
        "delivery",
        f"{gateway.bot} could not deliver a message through {gateway}",
        literal(str(error)),
        bot_id=gateway.bot_id,
        url=reverse("gateway-log", args=[gateway.bot.slug, gateway.name]),
        key=f"delivery:{gateway.pk}:{now:%Y%m%d%H}",
    )
    return None


def _close(row: Outbound, status: Status, error: str, **values: Any) -> None:
    leases.write(row, status=status, error=error, tries=row.tries + 1, lease_until=None, **values)
    audit.record(
        Actor.system(row.gateway.workspace_id, via="gateway"),
        "delivery.failed" if error else "delivery.completed",
        row.gateway,
        {"id": row.pk, "kind": row.kind, "chat": row.line, "tries": row.tries, "error": error},
        bot_id=row.gateway.bot_id,
        task_id=row.task,
    )
    transaction.on_commit(lambda: lines.pass_on(row, lambda key: work.start(JOB, str(key))))
