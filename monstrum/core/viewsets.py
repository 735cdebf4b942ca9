"""Bases for API views. They parse, call a service and render; the service validates."""

from typing import Any

from django.http import Http404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.settings import api_settings

from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid


class Outcome(serializers.Serializer):
    detail = serializers.CharField()


class ActorViewSet(viewsets.GenericViewSet):
    lookup_value_regex = "[^/]+"

    @property
    def filter_backends(self) -> Any:  # type: ignore[override]
        filtered = hasattr(self, "filterset_class") or hasattr(self, "filterset_fields")
        return api_settings.DEFAULT_FILTER_BACKENDS if filtered else []

    @property
    def actor(self) -> Actor:
        return self.request.actor  # type: ignore[attr-defined]

    @property
    def body(self) -> dict[str, Any]:
        if not isinstance(self.request.data, dict):
            raise Invalid("The body must be a JSON object.")
        return self.request.data

    def visible(self) -> Any:
        """The objects that this actor may read."""
        raise NotImplementedError

    def get_queryset(self) -> Any:
        if getattr(self, "swagger_fake_view", False):
            meta = getattr(self.serializer_class, "Meta", None)
            return meta.model.objects.none() if meta else []
        if any("\x00" in str(value) for value in self.kwargs.values()):
            raise Http404
        return self.visible()

    def paginate_queryset(self, queryset: Any) -> Any:
        """Declared again because it takes any sequence, which DRF's stubs do not say."""
        return super().paginate_queryset(queryset)

    def get_serializer_context(self) -> dict[str, Any]:
        known = not getattr(self, "swagger_fake_view", False)
        return {**super().get_serializer_context(), **({"actor": self.actor} if known else {})}

    def show(self, instance: Any, code: int = status.HTTP_200_OK) -> Response:
        return Response(self.get_serializer(instance).data, code)


class ReadViewSet(ActorViewSet, viewsets.ReadOnlyModelViewSet):
    pass


class ServiceViewSet(ReadViewSet):
    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        """Call the service that creates (`instance` is None) or changes an object."""
        raise NotImplementedError

    def remove(self, instance: Any) -> None:
        raise NotImplementedError

    def create(self, request: Request, **kwargs: Any) -> Response:
        return self.show(self.save(None, self.body), status.HTTP_201_CREATED)

    def partial_update(self, request: Request, **kwargs: Any) -> Response:
        return self.show(self.save(self.get_object(), self.body))

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, **kwargs: Any) -> Response:
        self.remove(self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)
