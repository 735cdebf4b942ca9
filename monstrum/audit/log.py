"""Writes the audit log. Call these inside the transaction that makes the change."""

import hashlib
import hmac
from collections.abc import Mapping
from typing import Any
from uuid import UUID

import msgspec
from django.conf import settings
from django.db import models
from django.utils import timezone

from monstrum.audit.models import Entry
from monstrum.core import keys, prepared
from monstrum.core.actor import Actor
from monstrum.core.secrets import SealedField
from monstrum.core.text import storable, storable_json


def entry(
    actor: Actor,
    action: str,
    target: object = "",
    payload: Mapping[str, Any] | None = None,
    *,
    bot_id: int | None = None,
    task_id: UUID | None = None,
) -> Entry:
    """A signed entry that is not stored yet, for callers that insert several at once."""
    body = msgspec.json.encode(storable_json(dict(payload or {})), enc_hook=str)
    made = Entry(
        at=timezone.now(),
        workspace_id=actor.workspace_id,
        actor=storable(actor.name)[:200],
        user_id=actor.user_id,
        via=actor.via,
        action=action,
        target=storable(str(target))[:300],
        bot_id=bot_id,
        task_id=task_id,
        payload=body.decode(),
        digest=hashlib.sha256(body).hexdigest(),
    )
    made.mac = signature(made)
    return made


def signature(e: Entry) -> str:
    """A keyed MAC over the fields and the payload's digest, so a payload can be erased."""
    fields = [e.at, e.workspace_id, e.actor, e.user_id, e.via, e.action, e.target]
    message = msgspec.json.encode([*fields, e.bot_id, e.task_id, e.digest])
    return hmac.digest(keys.load(settings.DATA_DIR).audit, message, "sha256").hex()


def record(
    actor: Actor,
    action: str,
    target: object = "",
    payload: Mapping[str, Any] | None = None,
    *,
    bot_id: int | None = None,
    task_id: UUID | None = None,
) -> None:
    """`action` reads `noun.verbed`, such as "bot.paused"."""
    prepared.insert(entry(actor, action, target, payload, bot_id=bot_id, task_id=task_id))
    if actor.journal is not None:
        noun, _, verb = action.partition(".")
        changed = ", ".join((payload or {}).get("changes", ())) if verb == "updated" else ""
        actor.journal.append(f"{verb} {noun} {target}" + (f": {changed}" if changed else ""))


def save(
    actor: Actor,
    noun: str,
    row: models.Model,
    values: Mapping[str, Any],
    *,
    bot_id: int | None = None,
) -> bool:
    """Create or change a row and record its old and new values. Says whether anything changed.

    Only changed columns are written, so a stale copy cannot undo someone else's edit.
    """
    created = row._state.adding
    changes = {}
    for name, new in values.items():
        old = None if created else getattr(row, name)
        if created or old != new:
            setattr(row, name, new)
            sealed = isinstance(row._meta.get_field(name), SealedField)
            changes[name] = "(secret)" if sealed else {"old": old, "new": new}
    if not (created or changes):
        return False
    row.save(update_fields=None if created else [*changes])
    action = f"{noun}.{'created' if created else 'updated'}"
    record(
        actor,
        action,
        row,
        {"id": row.pk, "changes": changes},
        bot_id=row.pk if noun == "bot" else bot_id,
    )
    return True


def delete(actor: Actor, noun: str, row: models.Model, *, bot_id: int | None = None) -> None:
    record(actor, f"{noun}.deleted", row, {"id": row.pk}, bot_id=bot_id)
    row.delete()
