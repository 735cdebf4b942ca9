"""Keeps each gateway connected from exactly one process. Another takes over when its lease ends."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.db.models import F
from django.urls import reverse

from gateways import inbox, missing
from gateways.accounts import channel_of
from gateways.channels import channels
from gateways.channels.formatting import literal
from gateways.channels.messages import ChannelError, Incoming, Rejected, parsing
from gateways.models import Connection, Gateway
from gateways.outbox import backoff
from monstrum.core import leases, live
from monstrum.core.db import db
from monstrum.inbox.services import notify

TOPIC = "gateways"
STEADY_SECONDS = 120  # A connection that ends sooner counts as a failure, and the pause grows.

State = Connection.State
logger = logging.getLogger(__name__)


def restart(gateway: Gateway) -> None:
    """Have the gateway's connection made anew, or dropped, with its settings as they are now."""
    Connection.objects.get_or_create(gateway=gateway)
    Connection.objects.filter(gateway=gateway).update(
        revision=F("revision") + 1, state=State.CONNECTING, error="", session={}
    )
    announce()


def announce() -> None:
    live.publish(TOPIC, {"type": "changed"})


def state_of(gateway: Gateway) -> tuple[str, str]:
    """A word for how the gateway is doing, and what is wrong."""
    if gateway.kind is missing.Missing:
        return State.FAILED, missing.REASON
    if not gateway.enabled:
        return "disabled", ""
    if not gateway.kind.connects(gateway.config):
        return "ready", ""
    connection = gateway.connection
    if connection.state == State.FAILED or connection.is_held:
        return connection.state, connection.error
    return "waiting", "No worker holds the connection yet."


async def supervise() -> None:
    changed = asyncio.Event()
    holders: dict[tuple[int, int], asyncio.Task[None]] = {}
    try:
        async with live.listen(TOPIC, lambda event: changed.set()):
            while True:
                changed.clear()
                wanted = await db(_wanted)
                for key in [
                    key for key, task in holders.items() if key not in wanted or task.done()
                ]:
                    await _stop(holders.pop(key))
                for key in wanted - holders.keys():
                    if row := await db(_claim, *key):
                        holders[key] = asyncio.create_task(Holder(row).run())
                with suppress(TimeoutError):
                    async with asyncio.timeout(settings.SWEEP_SECONDS):
                        await changed.wait()
    finally:
        await asyncio.gather(*map(_stop, holders.values()))


async def _stop(holder: asyncio.Task[None]) -> None:
    holder.cancel()
    await asyncio.wait([holder])


def _wanted() -> set[tuple[int, int]]:
    rows = Connection.objects.filter(gateway__enabled=True, gateway__type__in=[*channels])
    return {
        (key, revision)
        for key, revision, kind, config in rows.exclude(state=State.FAILED).values_list(
            "pk", "revision", "gateway__type", "gateway__config"
        )
        if channels[kind].connects(config)
    }


def _claim(key: int, revision: int) -> Connection | None:
    rows = Connection.objects.filter(revision=revision).exclude(state=State.FAILED)
    if row := leases.claim(rows, key, state=State.CONNECTING):
        row.gateway = Gateway.objects.select_related("bot").get(pk=row.gateway_id)
    return row


class Holder:
    """Holds one connection, and is the `Link` that its channel reports to."""

    def __init__(self, row: Connection) -> None:
        self.row, self.gateway, self.session = row, row.gateway, row.session
        self.mine = Connection.objects.filter(pk=row.pk, attempt=row.attempt)

    async def run(self) -> None:
        failures = 0
        try:
            with leases.hold(self.row):
                while True:
                    began = time.monotonic()
                    if (error := await self._connect()).permanent:
                        return await db(self._give_up, error)
                    failures = 1 if time.monotonic() - began > STEADY_SECONDS else failures + 1
                    await db(self._write, state=State.RETRYING, error=str(error))
                    await asyncio.sleep(backoff(failures, error))
        finally:
            await db(self.mine.update, lease_until=None)

    async def ready(self) -> None:
        await db(self._write, state=State.CONNECTED, error="")

    async def remember(self, session: dict[str, Any]) -> None:
        self.session = dict(session)
        await db(self._write, session=self.session)

    async def store(self, parse: Callable[[], Awaitable[Sequence[Incoming]]]) -> None:
        try:
            with parsing():
                messages = await parse()
        except Rejected as refusal:  # It would be no better a second time.
            logger.warning("%s got an event that it cannot read: %s", self.gateway, refusal)
        else:
            if messages:
                await db(self._store, messages)

    async def _connect(self) -> ChannelError:
        try:
            await channel_of(self.gateway).connect(self)
        except ChannelError as error:
            return error
        except Exception:
            logger.exception("The connection of %s failed", self.gateway)
            return ChannelError("The connection failed unexpectedly. The server's log says why.")
        return ChannelError("The connection was closed.")

    def _store(self, messages: Sequence[Incoming]) -> None:
        if gateway := inbox.find_gateway(self.gateway.key):  # Its bot may have been paused since.
            inbox.store(gateway, messages)

    def _write(self, **values: Any) -> int:
        return self.mine.filter(revision=self.row.revision).update(**values)

    def _give_up(self, error: ChannelError) -> None:
        gateway = self.gateway
        if self._write(state=State.FAILED, error=str(error)):
            notify(
                gateway.workspace_id,
                "gateway",
                f"{gateway.bot} has lost its connection to {gateway.kind.label}",
                literal(str(error)),
                bot_id=gateway.bot_id,
                url=reverse("gateway", args=[gateway.bot.slug, gateway.name]),
            )
