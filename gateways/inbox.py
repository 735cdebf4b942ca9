"""Stores a message once, before it is acknowledged. `handling` takes it from there."""

from collections.abc import Sequence
from functools import partial

import msgspec
from django.db import IntegrityError, transaction
from django.db.models import CharField

from bots.models import Bot
from gateways.channels.messages import Incoming
from gateways.models import Gateway, Inbound, Outbound, Thread
from monstrum.core import prepared, work
from monstrum.core.prepared import Param, Select

JOB = "gateway-inbox"

_by_key = Select(
    lambda: Gateway.objects.filter(key=Param("key", CharField())).select_related("bot").order_by()
)
_stored = Select(
    lambda: (
        Inbound.objects.filter(gateway=Param("gateway"), key=Param("key", CharField()))
        .order_by()
        .values_list("pk", flat=True)
    )
)


def find_gateway(key: str) -> Gateway | None:
    return next(iter(_by_key(key=key)), None)


def why_closed(gateway: Gateway, message: Incoming) -> str:
    if not gateway.enabled:
        return "The gateway is disabled."
    if gateway.resumed_at and 0 < message.sent_at < int(gateway.resumed_at.timestamp()):
        return "It was sent while the gateway was disabled."
    if gateway.bot.status != Bot.Status.RUNNING:
        return f"The bot is {gateway.bot.status}."
    return ""


def store(gateway: Gateway, messages: Sequence[Incoming]) -> str:
    """Returns why the messages are ignored, if the gateway or the bot takes none.

    They are recorded even then, so that a redelivery after a pause starts nothing either.
    """
    closed = ""
    # Deduplication comes second: of two events for one message, only one may show a mention.
    for message in filter(partial(_is_for_the_bot, gateway), messages):
        key, closed = f"{message.chat}/{message.id}", why_closed(gateway, message)
        row = Inbound(
            gateway=gateway,
            key=key,
            line=key if message.button else message.line,  # A press waits for nothing.
            sender=message.sender,
            message={} if closed else msgspec.to_builtins(message),
            status=Inbound.Status.IGNORED if closed else Inbound.Status.PENDING,
            note=closed,
        )
        try:
            with transaction.atomic():
                prepared.insert(row)
        except IntegrityError:
            continue  # A redelivery.
        for row_id in () if closed else _stored(gateway=gateway.pk, key=key):
            start(row_id)
    return closed


def start(row_id: int) -> None:
    work.start(JOB, str(row_id))


def quoted(gateway: Gateway, message: Incoming) -> Outbound | None:
    """What the bot sent, if this message replies to that."""
    if not message.quotes:
        return None
    return gateway.outbox.filter(line=message.chat, posts__external_id=message.quotes).first()


def _is_for_the_bot(gateway: Gateway, message: Incoming) -> bool:
    if message.private or message.addressed or message.button or quoted(gateway, message):
        return True
    talking = Thread.objects.filter(gateway=gateway, line=message.line, last_sender=message.sender)
    return message.follow_up and talking.exists()
