"""A gateway's chat as a place to deliver to: `gateway:<bot slug>/<gateway>/<chat id>`."""

from collections.abc import Iterator, Mapping, Sequence

from django.db.models import Exists, OuterRef

from bots.access import visible_bots
from gateways import outbox
from gateways.channels.messages import Place
from gateways.models import Chat, Gateway, Outbound, Sender
from monstrum.core.actor import Actor
from monstrum.core.errors import Refused

KEY = "gateway"
REPORTS = "reports"  # The conversation that a channel without chats is sent reports in.


def address_of(gateway: Gateway, chat: str) -> str:
    return f"{KEY}:{gateway.bot.slug}/{gateway.name}/{chat}"


class Chats:
    def choices(self, actor: Actor) -> Iterator[tuple[str, str]]:
        """A manager may send to any known chat, and a member to their own direct chats."""
        gateways = Gateway.objects.filter(workspace=actor.workspace_id, bot__in=visible_bots(actor))
        chats = Chat.objects.filter(gateway__in=gateways).select_related("gateway__bot")
        if not actor.can("bots.manage"):
            linked = Sender.objects.filter(
                user=actor.user_id or 0, gateway=OuterRef("gateway"), external_id=OuterRef("person")
            )
            gateways, chats = gateways.none(), chats.filter(Exists(linked))
        for gateway in gateways.select_related("bot"):
            if not gateway.kind.has_people and gateway.kind.sends(gateway.config):
                yield (
                    address_of(gateway, REPORTS),
                    f"{gateway.kind.label} {gateway} ({gateway.bot})",
                )
        for chat in chats:
            gateway = chat.gateway
            label = f"{gateway.kind.label}: {chat} ({gateway.bot}, {gateway})"
            yield address_of(gateway, chat.external_id), label

    def send(self, workspace_id: int, address: str, text: str, *, key: str, tainted: bool) -> None:
        slug, _, rest = address.removeprefix(f"{KEY}:").partition("/")
        name, _, chat = rest.partition("/")
        gateway = Gateway.objects.filter(workspace=workspace_id, bot__slug=slug, name=name).first()
        if not (gateway and chat and gateway.kind.sends(gateway.config)):
            raise Refused(f"There is no destination {address} any more. Choose another.")
        if not gateway.enabled:
            raise Refused(f"The gateway {gateway} is disabled. Enable it first.")
        report = Outbound.Kind.REPORT
        outbox.queue(gateway, f"report:{key}", Place(chat), text, report, tainted=tainted)

    def states(self, keys: Sequence[str]) -> Mapping[str, tuple[str, str]]:
        rows = Outbound.objects.filter(key__in=[f"report:{key}" for key in keys])
        return {
            key.removeprefix("report:"): (status, error)
            for key, status, error in rows.values_list("key", "status", "error")
        }
