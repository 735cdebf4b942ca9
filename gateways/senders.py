"""Who is writing, with whose rights, and how a stranger becomes known."""

import re
import secrets
from dataclasses import dataclass
from datetime import timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from bots.access import can_use
from gateways import outbox
from gateways.channels.formatting import literal
from gateways.channels.messages import Incoming, Place, Profile
from gateways.models import Chat, Gateway, Sender
from monstrum.audit import log as audit
from monstrum.core import limits
from monstrum.core.actor import Actor, permissions
from monstrum.core.errors import Invalid, Refused
from monstrum.core.text import storable
from monstrum.workspaces import addresses
from monstrum.workspaces.access import actor_by_id, narrowed
from monstrum.workspaces.models import User

CODE_LIFE = timedelta(hours=24)
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"


@dataclass(frozen=True)
class Speaker:
    sender: Sender
    actor: Actor
    stranger: bool = False


def note_sender(gateway: Gateway, message: Incoming, profile: Profile) -> Sender:
    """The sender's row, with their current name, and linked if a member has their email."""
    name = " ".join(storable(message.sender_name or profile.name).split())[:60]
    sender, _ = Sender.objects.get_or_create(
        {"name": name}, gateway=gateway, external_id=message.sender
    )
    if name and name != sender.name:
        sender.name = name
        sender.save(update_fields=["name"])
    matching = gateway.match_email and profile.email and not sender.user_id
    if matching and (user := addresses.owner_of(gateway.workspace_id, storable(profile.email))):
        actor = Actor.system(gateway.workspace_id, via="gateway")
        values = {"user": user, "by_email": True, "must_link": False, "code": None}
        audit.save(actor, "sender", sender, values, bot_id=gateway.bot_id)
        text = (
            f"Your email address links you to the account {literal(user.username)}. "
            "If that is not yours, tell an administrator."
        )
        outbox.queue(gateway, f"matched:{sender.pk}:{user.pk}", message.place, text)
    return sender


def speaker_for(gateway: Gateway, sender: Sender, chat: Chat | None) -> Speaker:
    """A linked person has their own rights, so a trusted chat does not outlast their access."""
    guest = f"{gateway.type}:{sender.external_id if gateway.kind.has_people else gateway.name}"
    name = f"{sender.name} ({guest})" if sender.name else guest
    if sender.user_id:
        actor = actor_by_id(sender.user_id, gateway.workspace_id, "gateway")
        actor = narrowed(actor, gateway.scopes) if actor else None
        if actor and can_use(actor, gateway.bot) and _still_proven(gateway, sender):
            return Speaker(sender, actor)
    elif (
        sender.status == Sender.Status.ALLOWED
        or (chat and chat.trusted and not sender.must_link)
        or not gateway.kind.has_people
    ):
        only_this_bot = frozenset({f"bot:{gateway.bot_id}"})
        return Speaker(sender, Actor(gateway.workspace_id, name, "gateway", None, only_this_bot))
    return Speaker(sender, Actor(gateway.workspace_id, name, "gateway"), stranger=True)


def withheld(gateway: Gateway) -> list[str]:
    """The permissions that no linked member can use through this gateway."""
    return [key for key in permissions if gateway.scopes and key not in gateway.scopes]


def _still_proven(gateway: Gateway, sender: Sender) -> bool:
    """A link by email holds only while someone vouches for the member's address."""
    if sender.by_email and sender.user:
        return addresses.is_verified(gateway.workspace_id, sender.user)
    return True


def needs_code(sender: Sender, private: bool) -> bool:
    return not sender.pairing_code or (private and sender.code_is_public)


def issue_code(sender: Sender, private: bool = True) -> str:
    if needs_code(sender, private):
        sender.code_is_public = not private
        sender.code = "".join(secrets.choice(_CODE_LETTERS) for _ in range(8))
        sender.code_expires_at = timezone.now() + CODE_LIFE
        sender.save(update_fields=["code", "code_expires_at", "code_is_public"])
    return sender.pairing_code


def welcome(sender: Sender, text: str) -> None:
    """Answer under the message that gave this sender their code."""
    gateway = sender.gateway
    asked = gateway.inbox.filter(sender=sender.external_id).values_list("pk", flat=True)[:100]
    if told := gateway.outbox.filter(key__in=[f"inbox:{key}" for key in asked]).first():
        place = Place(told.line, told.thread, told.reply_to)
        outbox.queue(gateway, f"welcome:{told.pk}", place, text)


def links_of(actor: Actor) -> QuerySet[Sender]:
    mine = Sender.objects.filter(gateway__workspace=actor.workspace_id, user=actor.user_id or 0)
    return mine.select_related("gateway__bot")


def find_code(actor: Actor, code: str) -> Sender:
    """Not in a transaction, so that a wrong guess counts."""
    if not limits.allow(f"pairing:{actor.user_id}", 20, 600):
        raise Refused("You have tried too many codes. Wait ten minutes.")
    sender = (
        Sender.objects.filter(
            gateway__workspace=actor.workspace_id,
            code=re.sub(r"[^A-Z0-9]", "", code.upper()),
            code_expires_at__gt=timezone.now(),
        )
        .select_related("gateway__bot")
        .first()
    )
    if not (sender and can_use(actor, sender.gateway.bot)):
        raise Invalid(
            {"code": "This workspace has no such code. Send /link to the bot to get a new one."}
        )
    if sender.code_is_public:  # Whoever claimed it would own that person's conversations.
        raise Invalid(
            {"code": "A group saw this code. Send /link to the bot in a direct chat for your own."}
        )
    return sender


@transaction.atomic
def link(*, actor: Actor, sender: Sender) -> None:
    """Claim the sender that `find_code` gave. Nobody can link an account to someone else."""
    whole = actor_by_id(actor.user_id, actor.workspace_id)
    if not whole or (whole.is_superuser, whole.permissions) != (
        actor.is_superuser,
        actor.permissions,
    ):
        raise PermissionDenied("A linked account has all of your rights, so use no scoped token.")
    if not Sender.objects.filter(pk=sender.pk, code=sender.code).update(code=None):
        raise Refused("This code has just been used.")
    values = {
        "user": User.objects.get(pk=actor.user_id or 0),
        "by_email": False,
        "must_link": False,
    }
    audit.save(actor, "sender", sender, values, bot_id=sender.gateway.bot_id)
    welcome(sender, f"You are linked to the account {literal(actor.name)}. Please go ahead.")


@transaction.atomic
def unlink(*, actor: Actor, sender: Sender) -> None:
    if sender.user_id != actor.user_id:
        actor.require("bots.manage")
    values = {"user": None, "by_email": False}
    audit.save(actor, "sender", sender, values, bot_id=sender.gateway.bot_id)


def drop_link(actor: Actor, sender: Sender) -> None:
    """They are a stranger until they link again, or one who has lost access would get it back."""
    status = sender.status if sender.status == Sender.Status.BLOCKED else Sender.Status.UNKNOWN
    values = {"user": None, "by_email": False, "must_link": True, "status": status}
    audit.save(actor, "sender", sender, values, bot_id=sender.gateway.bot_id)
