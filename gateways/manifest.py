"""A bot's `gateways`. Those that a manifest leaves out stay, since links and secrets would be lost."""

from typing import Any

from bots.models import Bot
from bots.registries import Part
from gateways import services
from gateways.models import Gateway, Sender
from gateways.schemas import ChatSchema, GatewaySchema, SenderSchema
from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, entries, reference

_NO_ROLE = {"trusted": False, "approvals": False, "budget_warnings": False}


def _apply(actor: Actor, bot: Bot, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        chats, people = item.pop("chats", None), item.pop("people", None)
        gateway = services.managed(actor, bot).filter(name__iexact=item["name"]).first()
        with at(index):
            with at("secret"):
                place = ("gateway", bot.slug, item["name"])
                secret = applying.secrets(item.get("secret", {}), *place, stored=bool(gateway))
            gateway = services.save_gateway(
                actor=actor, bot=bot, gateway=gateway, data={**item, "secret": secret}
            )
            if chats is not None:
                with at("chats"):
                    _replace(actor, gateway, chats, gateway.chats, services.save_chat, _NO_ROLE, {})
            if people is not None:
                with at("people"):
                    unknown, allowed = {"status": "unknown"}, {"status": "allowed"}
                    decided = gateway.people.exclude(status=Sender.Status.UNKNOWN)
                    _replace(
                        actor, gateway, people, decided, services.save_sender, unknown, allowed
                    )


def _replace(
    actor: Actor, gateway: Gateway, items: Any, rows: Any, save: Any, reset: Any, listed: Any
) -> None:
    """The list says who has what: a row that it leaves out gets the values of `reset`."""
    named = set()
    for index, item in entries(items, "id"):
        with at(index):
            save(actor=actor, gateway=gateway, data={**reset, **listed, **item})
        named.add(item["id"])
    for row in rows.exclude(external_id__in=named):
        save(actor=actor, gateway=gateway, data={"id": row.external_id, **reset})


def _export(actor: Actor, bot: Bot) -> list[dict[str, Any]] | None:
    items = []
    for gateway in services.managed(actor, bot):
        place = ("gateway", bot.slug, gateway.name)
        item = {
            **GatewaySchema(gateway).data,
            "secret": {name: reference(*place, name) for name in gateway.secret_names},
            "chats": ChatSchema(gateway.chats.all(), many=True).data,
        }
        if gateway.kind.has_people:
            decided = gateway.people.exclude(status=Sender.Status.UNKNOWN)
            item["people"] = SenderSchema(decided, many=True).data
        items.append(item)
    return items or None


part = Part(_apply, _export)
