from typing import Any

from django.http import StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.pagination import CursorPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from monstrum.audit import chain, exporting, reading
from monstrum.audit.models import Entry, Head
from monstrum.core.pagination import ApiPagination
from monstrum.core.viewsets import ReadViewSet


class EntrySchema(serializers.ModelSerializer):
    payload = serializers.DictField(allow_null=True)
    payload_state = serializers.ChoiceField(["shown", "hidden", "erased", "damaged"])

    class Meta:
        model = Entry
        fields = exporting.COLUMNS
        read_only_fields = ["seq"]

    def to_representation(self, instance: Entry) -> dict[str, Any]:
        return exporting.plain(instance)


class _NewestFirst(CursorPagination):
    """Numbered pages would shift under a reader, and counting a long log is slow."""

    ordering = "-id"
    page_size = ApiPagination.page_size
    page_size_query_param = ApiPagination.page_size_query_param
    max_page_size = ApiPagination.max_page_size


class AuditViewSet(ReadViewSet):
    serializer_class = EntrySchema
    filterset_class = reading.EntryFilter
    pagination_class = _NewestFirst
    lookup_value_regex = r"\d+"

    def visible(self) -> Any:
        return reading.visible_entries(self.actor)

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # Accept: text/csv

    @extend_schema(
        parameters=[OpenApiParameter("as", enum=[*exporting.FORMATS], default="jsonl")],
        responses={(200, kind): OpenApiTypes.BINARY for kind in exporting.FORMATS.values()},
        filters=True,
    )
    @action(detail=False, pagination_class=None)
    def export(self, request: Request) -> StreamingHttpResponse:
        """Every entry that the filters match, oldest first."""
        rows, given = self.filter_queryset(self.get_queryset()), request.query_params
        filters = {
            name: given[name] for name in reading.EntryFilter.base_filters if given.get(name)
        }
        return exporting.download(self.actor, rows, given.get("as", "jsonl"), filters)

    @extend_schema(responses=inline_serializer("AuditHead", {"head": serializers.CharField()}))
    @action(detail=False, url_path="head")
    def chain_head(self, request: Request) -> Response:
        """Keep it elsewhere, and later give it to `monstrum audit verify --head`."""
        self.actor.require("audit.view")
        return Response({"head": str(chain.head() or Head())})


router = SimpleRouter()
router.register("audit", AuditViewSet, "audit")
