from functools import cached_property
from typing import Any

from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import Route, SimpleRouter

from bots.access import get_bot
from bots.models import Bot
from memory import entries, schemas, services
from memory.knowledge import resource as knowledge
from memory.knowledge import services as documents
from memory.models import Document
from memory.retrieval import services as retrieval
from memory.targets import Targets
from monstrum.core.schema import ModelSchema, Schema, validate
from monstrum.core.viewsets import ActorViewSet, Outcome, ReadViewSet, ServiceViewSet
from resources.models import Resource

_FILTERS = [OpenApiParameter(name) for name in ("q", "category", "scope", "source", "state")]
_BY_NUMBER = r"\d{1,18}"


class MemoryFileSchema(Schema):
    memories = schemas.MemoryEntrySchema(many=True)


class ClearMemorySchema(Schema):
    only_mine = serializers.BooleanField(help_text="False erases every entry of the bot.")


@extend_schema_view(list=extend_schema(parameters=_FILTERS))
@extend_schema(parameters=[OpenApiParameter("slug", str, "path")])
class MemoryViewSet(ServiceViewSet):
    serializer_class = schemas.MemorySchema
    lookup_value_regex = _BY_NUMBER

    @cached_property
    def bot(self) -> Bot:
        return get_bot(self.actor, self.kwargs["slug"])

    def visible(self) -> Any:
        rows = services.visible(self.actor, self.bot)
        return services.narrow(rows, self.request.query_params) if self.action == "list" else rows

    def get_serializer_context(self) -> dict[str, Any]:
        context = super().get_serializer_context()
        return (
            {**context, "targets": Targets(self.actor, self.bot)} if "actor" in context else context
        )

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.save(actor=self.actor, bot=self.bot, memory=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete(actor=self.actor, memory=instance)

    @extend_schema(request=schemas.EntryVersionSchema)
    @action(detail=True, methods=["post"])
    def review(self, request: Request, **kwargs: Any) -> Response:
        """Vouch for an unverified note."""
        memory, asked = self.get_object(), validate(schemas.EntryVersionSchema, self.body)
        return self.show(services.review(actor=self.actor, memory=memory, **asked))

    @extend_schema(request=schemas.EntryVersionSchema)
    @action(detail=True, methods=["post"])
    def undo(self, request: Request, **kwargs: Any) -> Response:
        """Undo the last change, or go back to a version."""
        memory, asked = self.get_object(), validate(schemas.EntryVersionSchema, self.body)
        return self.show(services.restore(actor=self.actor, memory=memory, **asked))

    @extend_schema(responses=schemas.EntryRevisionSchema(many=True))
    @action(detail=True)
    def history(self, request: Request, **kwargs: Any) -> Response:
        page = self.paginate_queryset(services.history(self.actor, self.get_object()))
        return self.get_paginated_response(schemas.EntryRevisionSchema(page, many=True).data)

    @extend_schema(request=ClearMemorySchema, responses=Outcome)
    @action(detail=False, methods=["post"])
    def clear(self, request: Request, **kwargs: Any) -> Response:
        count = services.clear(
            actor=self.actor, bot=self.bot, **validate(ClearMemorySchema, self.body)
        )
        return Response({"detail": f"Entries erased: {count}."})

    @extend_schema(responses=MemoryFileSchema)
    @action(detail=False)
    def export(self, request: Request, **kwargs: Any) -> Response:
        return Response({"memories": services.export(self.actor, self.bot)})

    @extend_schema(request=MemoryFileSchema, responses=Outcome)
    @action(detail=False, methods=["post"], url_path="import")
    def bring_in(self, request: Request, **kwargs: Any) -> Response:
        added = services.bring_in(actor=self.actor, bot=self.bot, items=self.body.get("memories"))
        return Response({"detail": f"New entries: {added}."})

    @extend_schema(request=schemas.MemoryPolicySchema, responses=schemas.MemoryPolicySchema)
    @action(detail=False, methods=["get", "patch"], url_path="settings")
    def policy(self, request: Request, **kwargs: Any) -> Response:
        if request.method == "PATCH":
            services.save_policy(actor=self.actor, bot=self.bot, data=self.body)
        policy = entries.policy_of(self.actor.workspace_id, self.bot.pk)
        return Response(schemas.MemoryPolicySchema(policy).data)


class DocumentSchema(ModelSchema):
    class Meta:
        model = Document
        fields = [
            *("id", "name", "title", "synced", "format", "size"),
            *("status", "progress", "note", "passage_count", "updated_at"),
        ]


class DocumentUploadSchema(Schema):
    file = serializers.FileField()


class PassageSchema(Schema):
    content = serializers.CharField()
    document = serializers.CharField()
    page = serializers.IntegerField(allow_null=True)
    heading = serializers.CharField()
    label = serializers.CharField()  # type: ignore[assignment]
    url = serializers.CharField()


class PassagesSchema(Schema):
    results = PassageSchema(many=True)


@extend_schema(parameters=[OpenApiParameter("name", str, "path")])
class DocumentViewSet(ReadViewSet):
    serializer_class = DocumentSchema
    lookup_value_regex = _BY_NUMBER

    @cached_property
    def base(self) -> Resource:
        return documents.get_base(self.actor, self.kwargs["name"])

    def visible(self) -> Any:
        return documents.readable_documents(self.actor, self.base)

    @extend_schema(request=DocumentUploadSchema, responses={202: DocumentSchema})
    @action(detail=False, methods=["post"], parser_classes=[MultiPartParser])
    def upload(self, request: Request, **kwargs: Any) -> Response:
        base, files = self.base, request.FILES.getlist("file")
        stored = documents.upload(actor=self.actor, base=base, files=files)
        return self.show(stored[0], status.HTTP_202_ACCEPTED)

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, **kwargs: Any) -> Response:
        documents.delete(actor=self.actor, document=self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None, responses={202: None})
    @action(detail=False, methods=["post"])
    def sync(self, request: Request, **kwargs: Any) -> Response:
        documents.sync_now(actor=self.actor, base=self.base)
        return Response(status=status.HTTP_202_ACCEPTED)

    @extend_schema(request=knowledge.QuestionSchema, responses=PassagesSchema)
    @action(detail=False, methods=["post"])
    def search(self, request: Request, **kwargs: Any) -> Response:
        """What a bot would find."""
        found = knowledge.try_search(actor=self.actor, base=self.base, data=self.body)
        return Response({"results": found})


class EmbeddingsSchema(schemas.EmbedderSchema):
    total = serializers.IntegerField(read_only=True)
    embedded = serializers.IntegerField(read_only=True)
    error = serializers.CharField(read_only=True)

    class Meta(schemas.EmbedderSchema.Meta):
        fields = [*schemas.EmbedderSchema.Meta.fields, "total", "embedded", "error"]


class EmbeddingsViewSet(ActorViewSet):
    serializer_class = EmbeddingsSchema

    def read(self, request: Request) -> Response:
        embedder = retrieval.embedder_of(self.actor)
        return Response({**schemas.EmbedderSchema(embedder).data, **retrieval.progress(embedder)})

    def change(self, request: Request) -> Response:
        retrieval.choose(actor=self.actor, data=self.body)
        return self.read(request)

    @extend_schema(request=None)
    def again(self, request: Request) -> Response:
        """Embed everything again."""
        retrieval.embed_again(actor=self.actor)
        return self.read(request)


class _Router(SimpleRouter):
    """The embedding model is one object, with no list and no key."""

    routes = [
        *SimpleRouter.routes,
        Route("^{prefix}/$", {"get": "read", "patch": "change"}, "{basename}", False, {}),
        Route("^{prefix}/again/$", {"post": "again"}, "{basename}-again", False, {}),
    ]


router = _Router()
router.register(r"bots/(?P<slug>[^/]+)/memories", MemoryViewSet, "memory")
router.register(r"resources/(?P<name>[^/]+)/documents", DocumentViewSet, "document")
router.register("embeddings", EmbeddingsViewSet, "embeddings")
