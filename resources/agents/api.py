from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from monstrum.core.viewsets import ServiceViewSet
from resources.agents import services
from resources.agents.schemas import AgentSchema

_STATE = ["online", "has_key", "seen_at", "hostname", "version", "sources"]


class ShownAgentSchema(AgentSchema):
    online = serializers.BooleanField(read_only=True)
    has_key = serializers.BooleanField(read_only=True)

    class Meta(AgentSchema.Meta):
        fields = [*AgentSchema.Meta.fields, *_STATE]
        read_only_fields = _STATE


class AgentWithKeySchema(ShownAgentSchema):
    key = serializers.CharField(read_only=True, help_text="It cannot be shown again.")

    class Meta(ShownAgentSchema.Meta):
        fields = [*ShownAgentSchema.Meta.fields, "key"]


class AgentViewSet(ServiceViewSet):
    serializer_class = ShownAgentSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return services.visible_agents(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.save_agent(actor=self.actor, agent=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete_agent(actor=self.actor, agent=instance)

    @extend_schema(responses={201: AgentWithKeySchema})
    def create(self, request: Request, **kwargs: Any) -> Response:
        agent, key = services.create_agent(actor=self.actor, data=self.body)
        return Response({**ShownAgentSchema(agent).data, "key": key}, status.HTTP_201_CREATED)

    @extend_schema(request=None, responses=AgentWithKeySchema)
    @action(detail=True, methods=["post"])
    def key(self, request: Request, name: str) -> Response:
        """Make a new key. The earlier one stops working, and its socket is closed."""
        key = services.issue_key(actor=self.actor, agent=(agent := self.get_object()))
        return Response({**ShownAgentSchema(agent).data, "key": key})

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def revoke(self, request: Request, name: str) -> Response:
        services.revoke_key(actor=self.actor, agent=(agent := self.get_object()))
        return self.show(agent)


router = SimpleRouter()
router.register("agents", AgentViewSet, "agent")
