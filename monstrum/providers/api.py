from typing import Any

from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from monstrum.core.viewsets import Outcome, ServiceViewSet
from monstrum.providers import services
from monstrum.providers.schemas import CatalogEntry, ProviderSchema

_Offered = inline_serializer(
    "OfferedModels", {"results": serializers.ListField(child=serializers.CharField())}
)


class _EffectivePrice(CatalogEntry):
    source = serializers.CharField(allow_null=True, help_text='"own", or the vendor.')  # type: ignore[assignment]


_Prices = inline_serializer("EffectivePrices", {"results": _EffectivePrice(many=True)})


class ProviderViewSet(ServiceViewSet):
    serializer_class = ProviderSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return services.managed(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.save_provider(actor=self.actor, provider=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete_provider(actor=self.actor, provider=instance)

    @extend_schema(request=None, responses=Outcome)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, name: str) -> Response:
        return Response(
            {"detail": services.test_connection(actor=self.actor, provider=self.get_object())}
        )

    @extend_schema(responses=_Offered)
    @action(detail=True)
    def models(self, request: Request, name: str) -> Response:
        """The models that the provider offers now."""
        return Response(
            {"results": services.list_models(actor=self.actor, provider=self.get_object())}
        )

    @extend_schema(responses=_Prices)
    @action(detail=True)
    def prices(self, request: Request, name: str) -> Response:
        """What each listed model costs, in USD per million tokens. Null means unpriced."""
        return Response({"results": services.effective_prices(self.get_object())})


router = SimpleRouter()
router.register("providers", ProviderViewSet, "provider")
