"""The knowledge base as a resource type: bound to bots, and searched behind the Guardian."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from django.db.models import F, Sum, prefetch_related_objects
from rest_framework import serializers

from bots.tools import Output, ToolError
from memory.knowledge import services, sites
from memory.knowledge.indexing import shelf_of
from memory.models import Document, Passage
from memory.retrieval import embedding
from memory.retrieval.search import aside, search
from monstrum.core import loop, outbound, schema, work
from monstrum.core.actor import Actor
from monstrum.core.console import public_url
from monstrum.core.db import db, release
from resources.models import Resource
from resources.types import BoundCall, Operation, ResourceType, Secret, arguments

FOUND = 5

SEARCH = Operation(
    "knowledge_search",
    "Search these documents. Each passage that is returned starts with a Markdown link to its "
    "source. Put that link, unchanged, after each statement that you take from the passage.",
    arguments(
        ["query"],
        query={"type": "string", "minLength": 1, "maxLength": 2000},
        limit={"type": "integer", "minimum": 1, "maximum": 15, "default": FOUND},
    ),
    read_only=True,
)


def find(base: Resource, query: str, near: Sequence[int] = (), limit: int = FOUND) -> list[Passage]:
    size = base.documents.aggregate(size=Sum("passage_count"))["size"] or 0
    rows = Passage.objects.filter(document__resource=base, edition=F("document__edition"))
    found = search(rows, [shelf_of(base.pk)], size, query, near, limit)
    prefetch_related_objects(found, "document")
    return found


def citation(passage: Passage) -> dict[str, Any]:
    document = passage.document
    where = f"page {passage.page}" if passage.page else passage.heading
    if document.synced:
        fragment = f"page={passage.page}" if passage.page else quote(passage.anchor)
        url = document.name.replace("(", "%28").replace(")", "%29") + (fragment and f"#{fragment}")
    else:
        url = f"{public_url('document', document.pk)}?passage={passage.position}#cited"
    return {
        "document": str(document),
        "page": passage.page,
        "heading": passage.heading,
        "label": f"{document}, {where}" if where else str(document),
        "url": url,
    }


def _answer(base: Resource, query: str, near: list[int], limit: int) -> Output:
    passages = find(base, query, near, limit)
    sources = [citation(passage) for passage in passages]
    # A title or a heading is outside text: it must not be able to end the link and start another.
    labels = [re.sub(r"[\\\[\]<>`]", r"\\\g<0>", source["label"]) for source in sources]
    parts = [
        f"Source: [{label}]({source['url']})\n{passage.content}"
        for label, source, passage in zip(labels, sources, passages, strict=True)
    ]
    if not parts:
        return Output("No passage matches. Try other words, or say so.", tainted=False)
    return Output("\n\n---\n\n".join(parts), data={"sources": sources})


class QuestionSchema(schema.Schema):
    query = serializers.CharField(max_length=2000)
    limit = serializers.IntegerField(min_value=1, max_value=15, default=FOUND)


def try_search(*, actor: Actor, base: Resource, data: Any) -> list[dict[str, Any]]:
    """What a bot would find, for the person who keeps the knowledge base."""
    actor.require("resources.manage")
    query, limit = schema.validate(QuestionSchema, data).values()
    release()
    near = loop.call(embedding.near(Passage, [shelf_of(base.pk)], query, base.workspace_id))
    return [{"content": p.content, **citation(p)} for p in find(base, query, near, limit)]


class Config(schema.Schema):
    sitemap = schema.Address(
        required=False,
        allow_blank=True,
        max_length=2000,
        help_text="Optional: keep this site's pages in sync. You can upload files after saving.",
        style={"placeholder": "https://docs.example/sitemap.xml", "width": 8},
    )
    sync_hours = serializers.IntegerField(
        label="Sync every (hours)", min_value=1, max_value=24 * 90, default=24, style={"width": 4}
    )


class Knowledge(ResourceType):
    key = services.TYPE
    label = "Knowledge base"
    description = "Documents and sites that a bot can search and cite."
    icon = "library"
    order = 35
    config = Config
    panel = "memory/_knowledge.html"

    def operations(self, resource: Resource) -> Sequence[Operation]:
        return (SEARCH,)

    def place(self, resource: Resource) -> str:
        return resource.config.get("sitemap") or "Uploaded files"

    def stored(self, actor: Actor, resource: Resource) -> None:
        work.wake("sites", resource.pk)

    async def test(self, resource: Resource, secret: Secret) -> str:
        ready = await db(resource.documents.filter(status=Document.Status.READY).count)
        if not (sitemap := resource.config.get("sitemap")):
            return f"Documents ready: {ready}."
        try:
            pages = await sites.pages_of(sitemap)
        except outbound.OutboundError as error:
            raise ToolError(str(error)) from None
        return f"Documents ready: {ready}. Pages in the sitemap: {len(pages)}."

    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        query, limit = call.arguments["query"], int(call.arguments.get("limit", FOUND))
        near = await embedding.near(
            Passage, [shelf_of(resource.pk)], query, resource.workspace_id, call.context.bot
        )
        return await aside(_answer, resource, query, near, limit)
