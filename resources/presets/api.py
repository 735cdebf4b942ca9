from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.schemas import BotSchema
from monstrum.core.viewsets import ActorViewSet
from resources.presets import develop, templates


class NeedSchema(serializers.Serializer):
    type = serializers.CharField()
    grants = serializers.CharField()
    many = serializers.BooleanField()  # type: ignore[assignment]
    required = serializers.BooleanField()  # type: ignore[assignment]


class BotTemplateSchema(serializers.Serializer):
    key = serializers.CharField()
    label = serializers.CharField()  # type: ignore[assignment]
    description = serializers.CharField()
    needs = NeedSchema(many=True)


class DevelopSessionSchema(serializers.Serializer):
    conversation = serializers.UUIDField(source="pk", read_only=True)
    repository = serializers.CharField(write_only=True)


class BotTemplateViewSet(ActorViewSet):
    serializer_class = BotTemplateSchema
    lookup_field = "key"

    def list(self, request: Request) -> Response:
        rows = [{"key": key, **vars(each)} for key, each in templates.available(self.actor).items()]
        shown = self.get_serializer(self.paginate_queryset(rows), many=True)
        return self.get_paginated_response(shown.data)

    @extend_schema(request=OpenApiTypes.OBJECT, responses={201: BotSchema})
    @action(detail=True, methods=["post"])
    def bots(self, request: Request, key: str) -> Response:
        """Create a bot from `name` and, under each need's `type`, the resource's name."""
        bot = templates.create_bot(actor=self.actor, key=key, data=self.body)
        return Response(BotSchema(bot, context={"actor": self.actor}).data, 201)


class DevelopSessionViewSet(ActorViewSet):
    serializer_class = DevelopSessionSchema

    @extend_schema(responses={201: DevelopSessionSchema})
    def create(self, request: Request) -> Response:
        return self.show(develop.start(actor=self.actor, data=self.body), 201)


router = SimpleRouter()
router.register("bot-templates", BotTemplateViewSet, "bot-template")
router.register("develop-sessions", DevelopSessionViewSet, "develop-session")
