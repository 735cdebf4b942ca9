"""Managing gateways. Opening a bot to senders lends them its tools, so it needs `bots.manage`."""

from collections.abc import Iterator
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from bots.access import can_use
from bots.models import Bot
from gateways import accounts, connections, missing, outbox, senders
from gateways.channels.messages import ChannelError
from gateways.models import Chat, Connection, Gateway, Outbound, Sender, new_key
from gateways.schemas import ChatSchema, GatewaySchema, SenderSchema, channel_named
from monstrum.audit import log as audit
from monstrum.core import loop, work
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused, at
from monstrum.core.schema import validate
from monstrum.core.secrets import UnreadableSecret, seal


def managed(actor: Actor, bot: Bot) -> QuerySet[Gateway]:
    actor.require("bots.manage")
    if not can_use(actor, bot):
        raise Http404
    rows = Gateway.objects.filter(workspace=actor.workspace_id, bot=bot)
    return rows.select_related("bot", "connection")


def get_gateway(actor: Actor, bot: Bot, name: str) -> Gateway:
    return get_object_or_404(managed(actor, bot), name=name)


def _require_manager(actor: Actor, gateway: Gateway) -> None:
    actor.require("bots.manage")
    if gateway.workspace_id != actor.workspace_id:
        raise Http404


@transaction.atomic
def save_gateway(
    *, actor: Actor, bot: Bot, gateway: Gateway | None, data: dict[str, Any]
) -> Gateway:
    """What `config` and `secret` leave out stays as it is."""
    if gateway:  # Two edits take turns, or one's secrets could get the other's scopes.
        gateway.refresh_from_db(from_queryset=Gateway.objects.select_for_update(no_key=True))
    if gateway and gateway.kind is missing.Missing:
        raise Refused(missing.REASON)
    values = validate(GatewaySchema, data, gateway, others=managed(actor, bot))
    gateway = gateway or Gateway(workspace_id=actor.workspace_id, bot=bot, type=values["type"])
    _require_manager(actor, gateway)
    kind, new = channel_named(gateway.type), gateway.pk is None
    with at("config"):
        config = validate(kind.config_schema, {**gateway.config, **values.get("config", {})})
    with at("secret"):
        given = validate(kind.secret_schema, values.get("secret", {}))
    moved = not new and config[kind.destination] != gateway.config[kind.destination]
    left_out = [name for name in gateway.secret_names if name not in given]
    if moved and left_out and actor.via != "cli":
        again = "The address changed, so enter this again."
        raise Invalid({"secret": dict.fromkeys(left_out, again)})
    stored = _stored(gateway)
    secret = {name: value for name, value in {**stored, **given}.items() if value}
    values["config"] = dict(sorted(kind.complete(config, secret).items()))
    values["secret"] = seal(secret, gateway.owner, previous=gateway.secret)
    values["secret_names"] = sorted(secret)

    changed = {name for name, value in values.items() if new or getattr(gateway, name) != value}
    if values.get("match_email", gateway.match_email):
        _check_matching(actor, gateway, changed)
    if not new and "enabled" in changed and values["enabled"]:
        values["resumed_at"] = timezone.now()
    # Whoever chooses the secrets, the server or the mode can write in any sender's name.
    if rewired := changed & {"config", "secret"}:
        kept_a_secret = any(value in stored.values() for value in secret.values())
        values["scopes"] = _scopes(actor, gateway.scopes if kept_a_secret else [])
    audit.save(actor, "gateway", gateway, values, bot_id=bot.pk)

    if rewired or ("match_email" in changed and not gateway.match_email):
        links = gateway.people.exclude(user=None)
        for sender in links if rewired else links.filter(by_email=True):
            senders.drop_link(actor, sender)
    if changed & {"config", "secret", "enabled"}:
        connections.restart(gateway)
    return managed(actor, bot).get(pk=gateway.pk)


def _scopes(actor: Actor, earlier: list[str]) -> list[str]:
    """What the actor holds, within the scopes of those who still know a secret."""
    if actor.is_superuser:
        return earlier
    held = actor.permissions | {"bots.view"}  # A manager sees every bot.
    return sorted(held.intersection(earlier or held))


def _stored(gateway: Gateway) -> dict[str, Any]:
    try:
        return gateway.open_secret()
    except UnreadableSecret:
        return {}  # So each one that is needed is asked for again.


def _check_matching(actor: Actor, gateway: Gateway, changed: set[str]) -> None:
    if not gateway.kind.knows_emails:
        raise Invalid({"match_email": f"{gateway.kind.label} does not tell people's addresses."})
    entitled = actor.can("members.manage") and actor.can("approvals.decide")
    if changed & {"match_email", "config", "secret"} and not entitled:
        raise PermissionDenied(
            "A gateway that links members by email can act as any of them, "
            "so setting one up needs the permissions members.manage and approvals.decide."
        )


@transaction.atomic
def delete_gateway(*, actor: Actor, gateway: Gateway) -> None:
    _require_manager(actor, gateway)
    accounts.forget(gateway)
    audit.delete(actor, "gateway", gateway, bot_id=gateway.bot_id)
    connections.announce()


def test_connection(*, actor: Actor, gateway: Gateway) -> str:
    """If it works, a connection that had given up tries again."""
    _require_manager(actor, gateway)
    audit.record(actor, "gateway.tested", gateway, bot_id=gateway.bot_id)
    try:
        outcome = loop.call(accounts.channel_of(gateway).test())
    except ChannelError as error:
        raise Refused(str(error)) from None
    except LookupError:
        raise Refused(f"That is not how {gateway.kind.label} answers. Check the URL.") from None
    if gateway.connection.state == Connection.State.FAILED:
        connections.restart(gateway)
    return outcome


@transaction.atomic
def save_chat(*, actor: Actor, gateway: Gateway, data: dict[str, Any]) -> Chat:
    """Add the chat with this `id`, or change it."""
    _require_manager(actor, gateway)
    chat = _by_id(Chat, gateway, data)
    values = validate(ChatSchema, data, chat if chat.pk else None)
    audit.save(actor, "chat", chat, values, bot_id=gateway.bot_id)
    return chat


@transaction.atomic
def save_sender(*, actor: Actor, gateway: Gateway, data: dict[str, Any]) -> Sender:
    """Allow or block the sender with this `id`, whether or not they have written yet."""
    _require_manager(actor, gateway)
    if not gateway.kind.has_people:
        raise Refused("Whoever holds this gateway's secret is known. It has no other senders.")
    sender = _by_id(Sender, gateway, data)
    values = validate(SenderSchema, data, sender if sender.pk else None)
    waited = sender.pairing_code and values.get("status") == Sender.Status.ALLOWED
    if values.get("status", sender.status) != sender.status:
        Sender.objects.filter(pk=sender.pk).update(code=None)
        sender.code = None
    audit.save(actor, "sender", sender, values, bot_id=gateway.bot_id)
    if waited:
        senders.welcome(sender, "You are approved. Please send your message again.")
    return sender


@transaction.atomic
def forget(*, actor: Actor, row: Chat | Sender) -> None:
    _require_manager(actor, row.gateway)
    audit.delete(actor, type(row).__name__.lower(), row, bot_id=row.gateway.bot_id)


def _by_id(model: Any, gateway: Gateway, data: dict[str, Any]) -> Any:
    with at("id"):
        key = ChatSchema().fields["id"].run_validation(data.get("id"))
    found = model.objects.filter(gateway=gateway, external_id=key).first()
    return found or model(gateway=gateway)


@transaction.atomic
def resend(*, actor: Actor, delivery: Outbound) -> Outbound:
    """A failed delivery goes on where it stopped. A delivered one is sent again, whole."""
    _require_manager(actor, delivery.gateway)
    if not delivery.gateway.enabled:
        raise Refused(f"The gateway {delivery.gateway} is disabled. Enable it first.")
    now, rows = timezone.now(), Outbound.objects.filter(pk=delivery.pk)
    rows.filter(status=Outbound.Status.DELIVERED).update(parts_sent=0, nonce=new_key())
    rows.update(status=Outbound.Status.PENDING, queued_at=now, next_try_at=now)
    payload = {"id": delivery.pk, "chat": delivery.line}
    audit.record(
        actor, "delivery.resent", delivery.gateway, payload, bot_id=delivery.gateway.bot_id
    )
    work.wake(outbox.JOB, delivery.pk)
    delivery.refresh_from_db()
    return delivery


def dependents(bot: Bot) -> Iterator[str]:
    for gateway in bot.gateways.all():
        yield f"The {gateway.kind.label} gateway {gateway} is deleted, with its secrets and links."
