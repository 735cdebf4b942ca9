"""Replaces the encryption key under every stored secret."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.conf import settings

from monstrum.audit import log as audit
from monstrum.core import keys
from monstrum.core.actor import Actor
from monstrum.core.secrets import SealedField, UnreadableSecret, owner_of, seal, unseal
from monstrum.workspaces.models import Workspace


def sealed_values() -> Iterator[tuple[Any, str, Any, str]]:
    """Every stored secret, as (model, column, primary key, sealed text)."""
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            if isinstance(field, SealedField):
                for key, sealed in list(model._base_manager.values_list("pk", field.name)):
                    if sealed:
                        yield model, field.name, key, sealed


def unreadable() -> list[str]:
    found = []
    for model, name, key, sealed in sealed_values():
        try:
            unseal(sealed, owner_of(sealed))
        except UnreadableSecret:
            found.append(f"{model._meta.verbose_name} {model._base_manager.get(pk=key)} ({name})")
    return found


def rotate() -> int:
    """Add a key and encrypt everything with it. Running processes pick it up by themselves."""
    key_id, count = keys.add_encryption_key(settings.DATA_DIR), 0
    for model, name, key, sealed in sealed_values():
        owner = owner_of(sealed)
        try:
            fresh = seal(unseal(sealed, owner), owner)
        except UnreadableSecret:
            continue
        # Unless someone has changed it meanwhile, which used the new key anyway.
        count += model._base_manager.filter(pk=key, **{name: sealed}).update(**{name: fresh})
    for workspace_id in Workspace.objects.values_list("pk", flat=True):
        audit.record(Actor.system(workspace_id, "command line", "cli"), "key.rotated", key_id)
    return count


def retire() -> int:
    """Forget the old keys that no secret uses. Returns how many."""
    used = {sealed.partition(":")[0] for *_, sealed in sealed_values()}
    return keys.drop_encryption_keys(settings.DATA_DIR, keep=used)
