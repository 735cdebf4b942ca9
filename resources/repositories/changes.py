"""What a conversation has changed in its checkouts: to read, download or push."""

import hashlib
from dataclasses import dataclass
from typing import Any

from rest_framework import serializers

from bots.history.models import Conversation
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.schema import Schema, Text, validate
from monstrum.workspaces.models import User
from resources.health import contact, first_credential, secret_of
from resources.models import Resource
from resources.repositories.checkouts import Checkout


class Branch(serializers.RegexField):
    def __init__(self, **kwargs: Any) -> None:
        message = "Use letters, digits, dots, dashes, underscores and single slashes."
        super().__init__(
            r"^(?!.*\.\.)\w[\w.+-]*(/\w[\w.+-]*)*\Z",
            max_length=200,
            error_messages={"invalid": message},
            **kwargs,
        )


class PushSchema(Schema):
    branch = Branch(label="New branch")
    message = Text(
        rows=2, label="Commit message", required=True, allow_blank=False, max_length=10_000
    )
    digest = serializers.CharField(
        required=False,
        help_text="Of the patch that you reviewed. If it has changed, nothing is pushed.",
    )


@dataclass(frozen=True)
class Change:
    resource: Resource
    checkout: Checkout
    patch: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.patch).hexdigest()

    @property
    def text(self) -> str:
        return self.patch.decode(errors="replace")


def of_conversation(conversation: Conversation) -> list[Change]:
    found = []
    for resource in Resource.objects.filter(workspace=conversation.workspace_id, type="repository"):
        checkout = Checkout.of(conversation.pk, resource.pk)
        if checkout.tree.exists() and (patch := contact(checkout.patch(), {})):
            found.append(Change(resource, checkout, patch))
    return found


def push(*, actor: Actor, conversation: Conversation, change: Change, data: Any) -> str:
    """Returns the commit's id. It never moves a branch that exists."""
    actor.require("repositories.push")
    values = validate(PushSchema, data)
    if values.get("digest", change.digest) != change.digest:
        raise Refused("The files have changed since you looked. Review them again.")
    if conversation.tasks.filter(status="running").exists():
        raise Refused("The bot is still working. Wait for it, or stop it.")
    secret = secret_of(first_credential(change.resource))
    email = User.objects.filter(pk=actor.user_id or 0).values_list("email", flat=True).first()
    author = {"name": actor.name, "email": email or "nobody@localhost"}
    try:
        commit = contact(
            change.checkout.push(
                change.resource, secret, values["branch"], values["message"], author
            ),
            secret,
        )
    except Refused as error:
        if "stale info" in str(error):
            raise Invalid({"branch": "That branch exists. Choose a new name."}) from None
        raise
    facts = {"branch": values["branch"], "commit": commit, "conversation": conversation.pk}
    audit.record(actor, "repository.pushed", change.resource, facts, bot_id=conversation.bot_id)
    return commit
