from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.access import get_bot
from monstrum.core.viewsets import ActorViewSet, ServiceViewSet
from resources.subagents import services


class SubagentNamesSchema(serializers.Serializer):
    subagents = serializers.ListField(child=serializers.CharField())


class SubagentViewSet(ServiceViewSet):
    serializer_class = services.SubagentSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return services.managed(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.save_subagent(actor=self.actor, subagent=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete_subagent(actor=self.actor, subagent=instance)


class BotSubagentViewSet(ActorViewSet):
    serializer_class = services.SubagentSchema

    def list(self, request: Request, slug: str) -> Response:
        rows = services.managed(self.actor).filter(bots=get_bot(self.actor, slug))
        shown = self.get_serializer(self.paginate_queryset(rows), many=True)
        return self.get_paginated_response(shown.data)

    @extend_schema(request=SubagentNamesSchema, responses=services.SubagentSchema(many=True))
    def create(self, request: Request, slug: str) -> Response:
        """Replace the bot's custom subagents."""
        services.pick(actor=self.actor, bot=get_bot(self.actor, slug), data=self.body)
        return self.list(request, slug)


router = SimpleRouter()
router.register("subagents", SubagentViewSet, "subagent")
router.register(r"bots/(?P<slug>[^/]+)/subagents", BotSubagentViewSet, "bot-subagent")
