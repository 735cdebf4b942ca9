"""User roles and identity providers are settings. People and tokens are not."""

from typing import Any

from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, Section, entries, reference
from monstrum.workspaces import gates, roles, sso
from monstrum.workspaces.schemas import IdentityProviderSchema, UserRoleSchema


def _apply_roles(actor: Actor, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        with at(index):
            role = roles.managed(actor).filter(name__iexact=item["name"]).first()
            roles.save_role(actor=actor, role=role, data=item)


def _export_roles(actor: Actor) -> Any:
    own = [role for role in roles.managed(actor) if not roles.is_default(role)]
    return UserRoleSchema(own, many=True).data


def _apply_providers(actor: Actor, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        with at(index):
            provider = sso.managed(actor).filter(name__iexact=item["name"]).first()
            secret = {key: item.pop(key) for key in ["client_secret"] if key in item}
            stored = bool(provider and provider.client_secret)
            item |= applying.secrets(secret, "sso", item["name"], stored=stored)
            sso.save_provider(actor=actor, provider=provider, data=item)


def _export_providers(actor: Actor) -> list[dict[str, Any]]:
    items = []
    for provider in sso.managed(actor):
        items.append({**IdentityProviderSchema(provider).data})
        if provider.client_secret:
            items[-1]["client_secret"] = reference("sso", provider.name, "client_secret")
    return items


roles_section = Section(_apply_roles, _export_roles, "members.manage")
providers_section = Section(_apply_providers, _export_providers, gates.SUPERUSER)
