from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from monstrum.core.schema import Schema, validate
from monstrum.core.viewsets import ActorViewSet, Outcome
from resources import services
from resources.schemas import ResourceSchema
from resources.types.ssh import keys


class HostKeySchema(Schema):
    name = serializers.CharField()
    place = serializers.CharField()
    state = serializers.CharField(help_text="pinned, new, changed or failed")
    host_key = serializers.CharField(required=False)
    fingerprint = serializers.CharField(required=False)
    error = serializers.CharField(required=False)


class ScanSchema(Schema):
    hosts = HostKeySchema(many=True)


class PinSchema(Schema):
    keys = serializers.DictField(child=serializers.CharField(), help_text="By each host's `place`.")


class HostKeyViewSet(ActorViewSet):
    serializer_class = ResourceSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return services.visible_resources(self.actor)

    @extend_schema(request=None, responses=ScanSchema)
    @action(detail=True, methods=["post"])
    def scan(self, request: Request, name: str) -> Response:
        """The keys that the hosts of an SSH resource present."""
        return Response({"hosts": keys.scan(actor=self.actor, resource=self.get_object())})

    @extend_schema(request=PinSchema, responses=Outcome)
    @action(detail=True, methods=["post"])
    def pin(self, request: Request, name: str) -> Response:
        resource = self.get_object()
        keys.pin(actor=self.actor, resource=resource, keys=validate(PinSchema, self.body)["keys"])
        return Response({"detail": "Pinned."})
