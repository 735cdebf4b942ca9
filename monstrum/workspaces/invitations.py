"""Links that let one person join a workspace."""

import secrets
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.console import public_url
from monstrum.core.schema import validate
from monstrum.workspaces import access, members, roles
from monstrum.workspaces.models import Invitation, User, UserRole
from monstrum.workspaces.schemas import InvitationSchema
from monstrum.workspaces.setup import AccountSchema


def _open() -> QuerySet[Invitation]:
    return Invitation.objects.filter(expires_at__gt=timezone.now())


def managed(actor: Actor) -> QuerySet[Invitation]:
    actor.require("members.manage")
    rows = _open().filter(workspace=actor.workspace_id).order_by("-id")
    return rows.select_related("invited_by").prefetch_related("roles")


@transaction.atomic
def invite(*, actor: Actor, data: dict[str, Any]) -> tuple[Invitation, str]:
    """The invitation and its link, which cannot be shown again."""
    actor.require("members.manage")
    values = validate(InvitationSchema, data, actor=actor)
    roles.require_held(actor, values["roles"])
    secret = secrets.token_urlsafe(32)
    invitation = Invitation.objects.create(
        workspace_id=actor.workspace_id,
        name=values["name"],
        email=values.get("email", ""),
        digest=access.token_digest(secret),
        invited_by=User.objects.get(pk=actor.user_id or 0),
        expires_at=timezone.now() + timedelta(days=values["days"]),
    )
    invitation.roles.set(values["roles"])
    audit.record(actor, "invitation.created", invitation, {"id": invitation.pk, **values})
    return invitation, public_url("invitation", secret)


@transaction.atomic
def revoke(*, actor: Actor, invitation: Invitation) -> None:
    actor.require("members.manage")
    audit.delete(actor, "invitation", invitation)


def find(secret: str) -> Invitation:
    """A link works only while whoever made it could make it again."""
    invitation = get_object_or_404(_open(), digest=access.token_digest(secret))
    maker = access.actor_for(invitation.invited_by, invitation.workspace_id)
    if not (maker and maker.can("members.manage")) or roles.lacking(maker, invitation.roles.all()):
        raise Http404
    return invitation


@transaction.atomic
def accept(*, secret: str, user: User | None, data: dict[str, Any]) -> User:
    """Join as `user`, or as a new account that `data` describes."""
    invitation = find(secret)
    given = [*invitation.roles.all()]
    if not Invitation.objects.filter(pk=invitation.pk).delete()[1].get(Invitation._meta.label):
        raise Http404  # Someone else was faster.
    person = user or User.objects.create_user(**validate(AccountSchema, data))
    actor = Actor(invitation.workspace_id, person.username, "console", person.pk)
    if user is None:
        audit.record(actor, "user.created", person)
    payload = {"id": invitation.pk, "invited_by": invitation.invited_by}
    audit.record(actor, "invitation.accepted", invitation, payload)
    held = UserRole.objects.filter(workspace=invitation.workspace_id, memberships__user=person)
    member = members.assign(actor, person, [*held, *given])
    if invitation.email and invitation.email.lower() == person.email.lower():
        audit.save(actor, "member", member, {"email_vouched": True})
    return person
