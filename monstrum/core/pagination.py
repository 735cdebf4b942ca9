"""Pages of a list. Rows are counted only a little past the page, so a long list costs no more."""

from functools import cached_property
from typing import Any

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest
from rest_framework.pagination import PageNumberPagination
from rest_framework.response import Response

COUNTED_AHEAD = 1000


class _Paginator(Paginator):
    def __init__(self, rows: Any, size: int, asked: str, ahead: int) -> None:
        super().__init__(rows, size)
        try:
            number = min(max(int(asked), 1), 10**9)
        except ValueError:
            number = 1
        self.most = (number - 1) * size + max(ahead, size)

    @cached_property
    def count(self) -> int:
        """Of a queryset, one more than `most` stands for any greater number."""
        rows: Any = self.object_list
        return rows.order_by()[: self.most + 1].count() if isinstance(rows, QuerySet) else len(rows)

    @property
    def cut_short(self) -> bool:
        return isinstance(self.object_list, QuerySet) and self.count > self.most


class ApiPagination(PageNumberPagination):
    page_size = 100
    page_size_query_param = "page_size"
    max_page_size = 1000
    last_page_strings = ()

    def django_paginator_class(self, rows: Any, size: int) -> Paginator:  # type: ignore[override]
        assert self.request
        return _Paginator(rows, size, self.request.query_params.get("page", ""), ahead=0)

    def get_paginated_response(self, data: Any) -> Response:
        links = {"next": self.get_next_link(), "previous": self.get_previous_link()}
        return Response({**links, "results": data})

    def get_paginated_response_schema(self, schema: Any) -> dict[str, Any]:
        described = super().get_paginated_response_schema(schema)
        del described["properties"]["count"]
        return {**described, "required": ["results"]}


def page_of(request: HttpRequest, rows: Any, size: int = 25) -> Page:
    """The page that `?page=` asks for. Draw its links with `<c-pagination>`."""
    asked = request.GET.get("page", "")
    return _Paginator(rows, size, asked, COUNTED_AHEAD).get_page(asked)
