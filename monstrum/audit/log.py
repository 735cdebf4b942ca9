"""Writes the audit log. Call these inside the transaction that makes the change."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

import msgspec
from django.db import models
from django.utils import timezone

from monstrum.audit import chain
from monstrum.audit.models import Entry
from monstrum.core import prepared
from monstrum.core.actor import Actor
from monstrum.core.secrets import SealedField
from monstrum.core.text import storable, storable_json

_TICK, _COARSE = timedelta(microseconds=1), timedelta(milliseconds=50)
_last = datetime.min.replace(tzinfo=UTC)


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
        at=_now(),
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
    made.mac = chain.Signer().entry(made)
    return made


def _now() -> datetime:
    """Never the same twice, even on a coarse clock: two equal entries would read as a replay."""
    global _last
    now = timezone.now()
    _last = now = _last + _TICK if timedelta(0) <= _last - now < _COARSE else now
    return now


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
    if actor.via == "cli":  # There may be no server to seal it.
        chain.seal_on_commit()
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
