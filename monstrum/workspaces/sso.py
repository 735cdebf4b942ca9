"""OpenID Connect providers, and the roles that their groups give."""

from collections.abc import Mapping
from typing import Any

from allauth.socialaccount.models import SocialAccount
from django.db import transaction
from django.db.models import QuerySet

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.schema import validate
from monstrum.core.secrets import seal
from monstrum.workspaces import gates, members
from monstrum.workspaces.models import IdentityProvider, Membership, User, UserRole
from monstrum.workspaces.schemas import IdentityProviderSchema


def managed(actor: Actor) -> QuerySet[IdentityProvider]:
    actor.require(gates.SUPERUSER)
    return IdentityProvider.objects.all()


@transaction.atomic
def save_provider(
    *, actor: Actor, provider: IdentityProvider | None, data: dict[str, Any]
) -> IdentityProvider:
    actor.require(gates.SUPERUSER)
    values = validate(IdentityProviderSchema, data, provider)
    moved = provider is not None and values.get("issuer", provider.issuer) != provider.issuer
    provider = provider or IdentityProvider(name=values["name"])
    if secret := values.get("client_secret"):
        values["client_secret"] = seal(secret, provider.owner, previous=provider.client_secret)
    elif moved and secret is None and provider.client_secret and actor.via != "cli":
        raise Invalid({"client_secret": "The issuer changed, so enter the client secret again."})
    if moved and _accounts(provider).exists():
        # A subject is unique only within its issuer: the same one there may be someone else.
        raise Invalid({"issuer": "People have signed in through this issuer. Add a new provider."})
    audit.save(actor, "identity_provider", provider, values)
    return provider


@transaction.atomic
def delete_provider(*, actor: Actor, provider: IdentityProvider) -> None:
    actor.require(gates.SUPERUSER)
    if mapped := [f"{role.workspace}/{role}" for role in mapped_roles(provider)]:
        raise Refused(f"Remove its groups from these roles first: {', '.join(mapped)}.")
    _accounts(provider).delete()
    audit.delete(actor, "identity_provider", provider)


def _accounts(provider: IdentityProvider) -> QuerySet[Any]:
    return SocialAccount.objects.filter(provider=provider.key)


def mapped_roles(provider: IdentityProvider) -> list[UserRole]:
    rows = UserRole.objects.exclude(sso_groups=[]).select_related("workspace")
    prefix = f"{provider.name}:"
    return [role for role in rows if any(entry.startswith(prefix) for entry in role.sso_groups)]


def earned_roles(provider: IdentityProvider, answers: Mapping[str, Any]) -> set[UserRole]:
    """`answers` holds the claims of the `id_token` and of `userinfo`."""
    claims = {**answers.get("id_token", {}), **answers.get("userinfo", {})}
    found: Any = claims
    path = provider.groups_claim
    for step in [path] if path in claims else path.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    groups = found if isinstance(found, list) else [found] if isinstance(found, str) else []
    entries = {f"{provider.name}:{group}" for group in [*groups, "*"]}
    return {role for role in mapped_roles(provider) if entries.intersection(role.sso_groups)}


@transaction.atomic
def sync_roles(provider: IdentityProvider, user: User, earned: set[UserRole]) -> None:
    """Give and take the roles that are mapped to this provider. Other roles stay."""
    mapped = set(mapped_roles(provider))
    for workspace_id in {role.workspace_id for role in mapped}:
        actor = Actor.system(workspace_id, f"single sign-on ({provider.name})")
        member = Membership.objects.filter(workspace=workspace_id, user=user).first()
        held = set(member.roles.all()) if member else set()
        if wanted := (held - mapped) | {r for r in earned if r.workspace_id == workspace_id}:
            members.assign(actor, user, wanted)
        elif member and held:
            members.dismiss(actor, member)
