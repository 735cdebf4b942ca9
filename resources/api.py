from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.access import get_bot
from monstrum.core.schema import Lines, Schema, validate
from monstrum.core.viewsets import Outcome, ServiceViewSet
from resources import bindings, services
from resources.schemas import BindingSchema, ResourceSchema
from resources.types.ssh import keys


class ShownResourceSchema(ResourceSchema):
    class Meta(ResourceSchema.Meta):
        fields = [*ResourceSchema.Meta.fields, "discovered"]
        read_only_fields = ["discovered"]


class ShownBindingSchema(BindingSchema):
    class Meta(BindingSchema.Meta):
        fields = ["id", *BindingSchema.Meta.fields]


class ReviewSchema(Schema):
    tools = Lines(required=True)


class HostKeySchema(Schema):
    host_key = serializers.CharField()
    fingerprint = serializers.CharField()


class ResourceViewSet(ServiceViewSet):
    serializer_class = ShownResourceSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return services.visible_resources(self.actor).prefetch_related("credentials")

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return self.visible().get(
            pk=services.save_resource(actor=self.actor, resource=instance, data=data).pk
        )

    def remove(self, instance: Any) -> None:
        services.delete_resource(actor=self.actor, resource=instance)

    @extend_schema(request=None, responses=Outcome)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, name: str) -> Response:
        return Response(
            {"detail": services.test_connection(actor=self.actor, resource=self.get_object())}
        )

    @extend_schema(request=None, responses=HostKeySchema)
    @action(detail=True, methods=["post"])
    def scan(self, request: Request, name: str) -> Response:
        """The key that an SSH server presents. Pin it by saving it as `config.host_key`."""
        return Response(keys.scan(actor=self.actor, resource=self.get_object()))

    @extend_schema(request=ReviewSchema)
    @action(detail=True, methods=["post"])
    def review(self, request: Request, name: str) -> Response:
        resource = self.get_object()
        services.review_tools(
            actor=self.actor, resource=resource, names=validate(ReviewSchema, self.body)["tools"]
        )
        return self.show(resource)


class BindingViewSet(ServiceViewSet):
    serializer_class = ShownBindingSchema

    def visible(self) -> Any:
        bot = get_bot(self.actor, self.kwargs["slug"])
        self.actor.require("resources.view")
        return bindings.of_bot(self.actor, bot)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        whole = {**(BindingSchema(instance).data if instance else {}), **data}
        bot = get_bot(self.actor, self.kwargs["slug"])
        return bindings.save_binding(actor=self.actor, bot=bot, binding=instance, data=whole)

    def remove(self, instance: Any) -> None:
        bindings.unbind(actor=self.actor, binding=instance)


router = SimpleRouter()
router.register("resources", ResourceViewSet, "resource")
router.register(r"bots/(?P<slug>[^/]+)/bindings", BindingViewSet, "binding")
