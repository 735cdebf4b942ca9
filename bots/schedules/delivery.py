"""Sending a result to an address of `bots.registries.destinations`, and the inbox as one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from django.db import transaction
from django.db.models import Q, QuerySet

from bots.registries import destinations
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.inbox.services import notify
from monstrum.workspaces.models import User

_MANAGERS = "inbox:managers"
_PERSON = "inbox:@"


def choices(actor: Actor) -> dict[str, str]:
    return {a: label for each in destinations.values() for a, label in each.choices(actor)}


def check(actor: Actor, address: str) -> None:
    if address not in (known := choices(actor)):
        raise Invalid(f"You cannot send to {address}. Choose from: {', '.join([*known][:20])}.")


@transaction.atomic
def send(workspace_id: int, address: str, text: str, *, key: str, tainted: bool) -> None:
    if not (destination := destinations.get(address.partition(":")[0])):
        raise Refused(f"The destination {address} no longer exists.")
    destination.send(workspace_id, address, text, key=key, tainted=tainted)


def states(addresses: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    """The state and the error of each delivery, given its address by key."""
    keys = defaultdict(list)
    for key, address in addresses.items():
        keys[address.partition(":")[0]].append(key)
    return {
        key: state
        for kind in keys.keys() & destinations.keys()
        for key, state in destinations[kind].states(keys[kind]).items()
    }


def inbox_of(username: str) -> str:
    return _PERSON + username


class Inbox:
    def choices(self, actor: Actor) -> Iterable[tuple[str, str]]:
        people = self._people(actor.workspace_id)
        if not (actor.can("bots.manage") or actor.can("workflows.manage")):
            people = people.filter(pk=actor.user_id or 0)
        yield _MANAGERS, "Inbox of the bot managers"
        for name in people.order_by("username").values_list("username", flat=True):
            yield inbox_of(name), f"Inbox of {name}"

    def send(self, workspace_id: int, address: str, text: str, *, key: str, tainted: bool) -> None:
        user = None
        if address != _MANAGERS:
            name = address.removeprefix(_PERSON)
            if not (user := self._people(workspace_id).filter(username=name).first()):
                raise Refused(f"{name} is no longer a member.")
        title, _, rest = text.strip().partition("\n")
        body = rest.strip() if len(title) <= 200 else text
        notify(
            workspace_id, "result", title[:200], body, user_id=user.pk if user else None, key=key
        )

    def states(self, keys: Sequence[str]) -> Mapping[str, tuple[str, str]]:
        return dict.fromkeys(keys, ("delivered", ""))  # The notice commits with its sender.

    def _people(self, workspace_id: int) -> QuerySet[User]:
        members = Q(memberships__workspace=workspace_id) | Q(is_superuser=True)
        return User.objects.filter(members, is_active=True).distinct()
