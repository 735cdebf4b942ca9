"""Who belongs to a workspace, and the accounts behind them."""

from collections.abc import Iterable
from typing import Any

from allauth.mfa.models import Authenticator
from django.db import transaction
from django.db.models import QuerySet

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.schema import validate
from monstrum.workspaces import gates, roles
from monstrum.workspaces.models import ApiToken, Invitation, Membership, User, UserRole
from monstrum.workspaces.schemas import MemberSchema, UserSchema


def managed(actor: Actor) -> QuerySet[Membership]:
    actor.require("members.manage")
    rows = Membership.objects.filter(workspace=actor.workspace_id).order_by("user__username")
    return rows.select_related("user").prefetch_related("roles")


def assign(actor: Actor, user: User, wanted: Iterable[UserRole]) -> Membership:
    """Make the person a member with exactly these roles. The caller has checked the right."""
    member, joined = Membership.objects.get_or_create(workspace_id=actor.workspace_id, user=user)
    old, new = set(member.roles.all()), set(wanted)
    if joined or old != new:
        member.roles.set(new)
        change = {"old": sorted(map(str, old)), "new": sorted(map(str, new))}
        action = "member.added" if joined else "member.updated"
        audit.record(actor, action, user, {"changes": {"roles": change}})
        gates.changed()
    return member


def dismiss(actor: Actor, member: Membership) -> None:
    """Their tokens and invitations go too, so that none revives if they come back."""
    ApiToken.objects.filter(workspace=member.workspace_id, user=member.user_id).delete()
    Invitation.objects.filter(workspace=member.workspace_id, invited_by=member.user_id).delete()
    audit.delete(actor, "member", member)
    gates.changed()


@transaction.atomic
def save_member(*, actor: Actor, member: Membership, data: dict[str, Any]) -> Membership:
    actor.require("members.manage")
    old = set(member.roles.all())
    values = validate(MemberSchema, data, member, actor=actor)
    new = set(values.get("roles", old))
    roles.require_held(actor, old ^ new)
    if (vouched := values.get("email_vouched", member.email_vouched)) != member.email_vouched:
        roles.require_held(actor, old)  # The address's owner can come to act as this member.
        if vouched and not member.user.email:
            raise Invalid({"email_vouched": f"{member} has no email address."})
        audit.save(actor, "member", member, {"email_vouched": vouched})
    return assign(actor, member.user, new)


@transaction.atomic
def remove_member(*, actor: Actor, member: Membership) -> None:
    actor.require("members.manage")
    roles.require_held(actor, member.roles.all())
    dismiss(actor, member)


def accounts(actor: Actor) -> QuerySet[User]:
    actor.require(gates.SUPERUSER)
    return User.objects.order_by("username")


@transaction.atomic
def save_account(*, actor: Actor, user: User, data: dict[str, Any]) -> User:
    actor.require(gates.SUPERUSER)
    values = validate(UserSchema, data, user)
    if user.pk == actor.user_id and not all(values.values()):
        raise Refused("You cannot deactivate or demote yourself. Ask another superuser.")
    if audit.save(actor, "user", user, values):
        gates.changed()
    return user


@transaction.atomic
def reset_second_factor(*, actor: Actor, user: User) -> None:
    """For someone who has lost both their authenticator and their recovery codes."""
    actor.require(gates.SUPERUSER)
    if Authenticator.objects.filter(user=user).delete()[0]:
        audit.record(actor, "user.second_factor_removed", user)
