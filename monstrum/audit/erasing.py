"""Empties payloads for good. Who did what, when and to what stays, and so does the chain."""

import hashlib

from django.db import transaction
from django.db.models import QuerySet

from monstrum.audit import chain, log
from monstrum.audit.models import Entry
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid

_BATCH = 200


def erase(*, actor: Actor, entries: QuerySet[Entry], reason: str) -> int:
    """Erase these entries of the actor's workspace, record that, and return how many.

    An entry that has been tampered with is left as it is: erasing it would destroy the evidence.
    """
    actor.require("audit.erase")  # No role can hold it: it is for superusers and the platform.
    if not reason.strip():
        raise Invalid({"reason": "Say why. The reason stays in the log."})
    rows = entries.filter(workspace_id=actor.workspace_id, erasure="").exclude(
        action="audit.erased"
    )
    signer, count, after = chain.Signer(), 0, 0
    while batch := list(rows.filter(id__gt=after).order_by("id")[:_BATCH]):
        after = batch[-1].pk
        if intact := [row for row in batch if _is_intact(signer, row)]:
            with transaction.atomic():
                changes = [("", signer.erasure(row.mac), row.pk) for row in intact]
                chain.set_columns(("payload", "erasure"), changes)
                payload = {"reason": reason, "entries": [row.pk for row in intact]}
                log.record(actor, "audit.erased", f"{len(intact)} payloads", payload)
            count += len(intact)
    return count


def _is_intact(signer: chain.Signer, row: Entry) -> bool:
    digest = hashlib.sha256(row.payload.encode()).hexdigest()
    return digest == row.digest and signer.entry(row) == row.mac
