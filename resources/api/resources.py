from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from monstrum.core.schema import Lines, ModelSchema, Schema, validate
from monstrum.core.viewsets import ActorViewSet, Outcome, ServiceViewSet
from resources import bindings, discovery, health, services
from resources.models import Credential, Resource
from resources.schemas import ResourceSchema
from resources.types import types
from resources.types.mcp import oauth


class HealthSchema(Schema):
    state = serializers.CharField(help_text="ok, failed, reconnect, review or untested")
    detail = serializers.CharField()
    checked_at = serializers.DateTimeField(allow_null=True)


class ShownResourceSchema(ResourceSchema):
    discovered = serializers.SerializerMethodField()
    health = serializers.SerializerMethodField()

    class Meta(ResourceSchema.Meta):
        fields = [*ResourceSchema.Meta.fields, "discovered", "health"]

    def get_discovered(self, resource: Resource) -> list[dict[str, Any]]:
        return [
            {**tool, "digest": discovery.digest(tool), "diff": discovery.diff(tool)}
            for tool in resource.discovered
        ]

    @extend_schema_field(HealthSchema)
    def get_health(self, resource: Resource) -> Any:
        return HealthSchema(health.state_of(resource)).data


class ReviewSchema(Schema):
    tools = Lines(required=True)
    digests = serializers.DictField(
        child=serializers.CharField(),
        default=dict,
        help_text="By tool. A tool that no longer has its digest is not accepted.",
    )


class ResourceUserSchema(Schema):
    bot = serializers.CharField(source="bot.slug", allow_null=True)
    role = serializers.CharField(source="binding.role.name", allow_null=True)
    credential = serializers.CharField(source="binding.credential.name", allow_null=True)


class ResourceViewSet(ServiceViewSet):
    serializer_class = ShownResourceSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return health.with_state(services.visible_resources(self.actor))

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return self.visible().get(
            pk=services.save_resource(actor=self.actor, resource=instance, data=data).pk
        )

    def remove(self, instance: Any) -> None:
        services.delete_resource(actor=self.actor, resource=instance)

    @extend_schema(request=None, responses=Outcome)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, name: str) -> Response:
        return Response({"detail": health.test(actor=self.actor, resource=self.get_object())})

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def rediscover(self, request: Request, name: str) -> Response:
        health.rediscover(actor=self.actor, resource=self.get_object())
        return self.show(self.get_object())

    @extend_schema(request=ReviewSchema)
    @action(detail=True, methods=["post"])
    def review(self, request: Request, name: str) -> Response:
        """Accept new or changed tools."""
        resource, asked = self.get_object(), validate(ReviewSchema, self.body)
        seen = {tool: asked["digests"].get(tool) for tool in asked["tools"]}
        discovery.review(actor=self.actor, resource=resource, seen=seen)
        return self.show(resource)

    @extend_schema(responses=ResourceUserSchema(many=True))
    @action(detail=True)
    def users(self, request: Request, name: str) -> Response:
        """The bots and roles that hold it."""
        page: Any = self.paginate_queryset(bindings.users_of(self.actor, self.get_object()))
        return self.get_paginated_response(ResourceUserSchema(page, many=True).data)


class ShownCredentialSchema(ModelSchema):
    secret = serializers.DictField(write_only=True, required=False)
    connected = serializers.BooleanField(read_only=True)

    class Meta:
        model = Credential
        fields = ["name", "secret", "keys", "connected", "reconnect"]
        read_only_fields = ["keys", "reconnect"]


class SignInSchema(Schema):
    url = serializers.CharField(help_text="Open it in a browser in which you use the console.")


class CredentialViewSet(ServiceViewSet):
    serializer_class = ShownCredentialSchema
    lookup_field = "name"

    def _resource(self) -> Resource:
        return services.get_resource(self.actor, self.kwargs["resource"])

    def visible(self) -> Any:
        return self._resource().credentials.all()

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.save_credential(
            actor=self.actor, resource=self._resource(), credential=instance, data=data
        )

    def remove(self, instance: Any) -> None:
        services.delete_credential(actor=self.actor, credential=instance)

    @extend_schema(request=None, responses=Outcome)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, **place: str) -> Response:
        one = self.get_object()
        return Response(
            {"detail": health.test(actor=self.actor, resource=one.resource, credential=one)}
        )

    @extend_schema(request=None, responses=SignInSchema)
    @action(detail=True, methods=["post"])
    def connect(self, request: Request, **place: str) -> Response:
        """Start an OAuth sign-in to an MCP server."""
        site = oauth.site_of(request)
        return Response(
            {"url": oauth.begin(actor=self.actor, credential=self.get_object(), site=site)}
        )

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def disconnect(self, request: Request, **place: str) -> Response:
        oauth.disconnect(actor=self.actor, credential=self.get_object())
        return self.show(self.get_object())


class ResourceTypeSchema(Schema):
    key = serializers.CharField()
    name = serializers.CharField(source="label")
    description = serializers.CharField()
    discovers = serializers.BooleanField()


class TypeViewSet(ActorViewSet):
    serializer_class = ResourceTypeSchema

    def list(self, request: Request) -> Response:
        services.visible_resources(self.actor)
        page: Any = self.paginate_queryset([*types.values()])
        return self.get_paginated_response(ResourceTypeSchema(page, many=True).data)
