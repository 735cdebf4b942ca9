"""Every write to a knowledge base's documents, and who may read them."""

import hashlib
from pathlib import PurePosixPath
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from bots.access import visible_bots
from bots.models import Bot
from bots.tools import RunContext
from memory.knowledge.formats import EXTENSIONS
from memory.models import Document, Original, Site
from memory.places import bindings_of
from monstrum.audit import log as audit
from monstrum.core import work
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.text import storable
from resources.models import Resource
from resources.services import visible_resources

TYPE = "knowledge"


def get_base(actor: Actor, name: str) -> Resource:
    return get_object_or_404(visible_resources(actor), name=name, type=TYPE)


def readable_documents(actor: Actor, base: Resource) -> QuerySet[Document]:
    """For those who manage or grant resources, and anyone whose bot may search it freely."""

    def reaches(bot: Bot) -> bool:
        grants = bindings_of(RunContext(actor.workspace_id, bot, user_id=actor.user_id))
        return any(each.resource.pk == base.pk and each.approval != "always" for each in grants)

    keeper = actor.can("resources.manage") or actor.can("resources.bind")
    allowed = base.workspace_id == actor.workspace_id and (
        keeper or any(map(reaches, visible_bots(actor).exclude(status=Bot.Status.DISABLED)))
    )
    return base.documents.all() if allowed else base.documents.none()


def get_document(actor: Actor, pk: int) -> Document:
    rows = Document.objects.filter(resource__workspace=actor.workspace_id)
    document = get_object_or_404(rows.select_related("resource"), pk=pk)
    if not readable_documents(actor, document.resource).exists():
        raise Http404
    return document


@transaction.atomic
def upload(*, actor: Actor, base: Resource, files: list[Any]) -> list[Document]:
    """Store all of the files or none. A file replaces the document of the same name."""
    actor.require("resources.manage")
    if not files:
        raise Invalid({"file": "Choose a file first."})
    documents, names = [], set()
    for file in files:
        name = storable(file.name).strip()
        if not (kind := EXTENSIONS.get(PurePosixPath(name).suffix.lower())):
            raise Invalid({"file": f"{name} is not one of: {', '.join(EXTENSIONS)}."})
        if file.size > settings.MAX_UPLOAD_BYTES:
            raise Invalid({"file": f"{name} is over {settings.MAX_UPLOAD_BYTES // 2**20} MB."})
        if name in names:
            raise Invalid({"file": f"Two of the files are named {name}. Rename one."})
        names.add(name)
        documents.append(document := store(base, name, kind, file.read()))
        facts = {"resource": base.name, "size": document.size, "sha256": document.digest}
        audit.record(actor, "document.uploaded", name, facts)
    return documents


@transaction.atomic
def store(base: Resource, name: str, kind: str, data: bytes, *, synced: bool = False) -> Document:
    """Queue a version for indexing, unless it is the one that is there."""
    digest = hashlib.sha256(data).hexdigest()
    document, _ = Document.objects.select_for_update().get_or_create(
        resource=base, name=name, defaults={"synced": synced}
    )
    if document.digest != digest or document.status == Document.Status.FAILED:
        document.format, document.size, document.digest = kind, len(data), digest
        document.status, document.note = Document.Status.PENDING, ""
        document.progress = document.tries = 0
        document.lease_until = None  # Whoever is indexing the previous version must stop.
        document.updated_at = timezone.now()
        document.save()
        Original(document=document, data=data).save()
        work.wake("documents", document.pk)
    return document


@transaction.atomic
def delete(*, actor: Actor, document: Document) -> None:
    actor.require("resources.manage")
    audit.delete(actor, "document", document)


@transaction.atomic
def sync_now(*, actor: Actor, base: Resource) -> None:
    actor.require("resources.manage")
    if not base.config.get("sitemap"):
        raise Refused(f"{base} has no sitemap. Enter one in its settings.")
    Site.objects.update_or_create(resource=base, defaults={"requested": True})
    audit.record(actor, "site.requested", base)
    work.wake("sites", base.pk)
