from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from bots.access import get_bot
from monstrum.core.schema import Lines, Schema
from monstrum.core.viewsets import ServiceViewSet
from resources import bindings, roles
from resources.aids.replay import replay
from resources.api.aids import ReplayedSchema
from resources.schemas import BindingSchema, RoleSchema


class ShownBindingSchema(BindingSchema):
    class Meta(BindingSchema.Meta):
        fields = ["id", *BindingSchema.Meta.fields]


class BoundServersSchema(Schema):
    bound = Lines()
    skipped = serializers.DictField(child=serializers.CharField())


class BindingViewSet(ServiceViewSet):
    serializer_class = ShownBindingSchema

    def visible(self) -> Any:
        bot = get_bot(self.actor, self.kwargs["slug"])
        self.actor.require("resources.view")
        return bindings.held_by(self.actor, bot)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        whole = {**(bindings.describe(instance) if instance else {}), **data}
        bot = get_bot(self.actor, self.kwargs["slug"])
        return bindings.save_binding(actor=self.actor, holder=bot, binding=instance, data=whole)

    def remove(self, instance: Any) -> None:
        bindings.unbind(actor=self.actor, binding=instance)

    @extend_schema(request=None, responses=BoundServersSchema)
    @action(detail=False, methods=["post"], url_path="all-mcp")
    def all_mcp(self, request: Request, slug: str) -> Response:
        """Bind every MCP server that is not bound yet, with the tools that are reviewed today."""
        return Response(bindings.bind_all_mcp(actor=self.actor, holder=get_bot(self.actor, slug)))


class BotRoleSchema(RoleSchema):
    bindings = BindingSchema(many=True, required=False)

    class Meta(RoleSchema.Meta):
        fields = [*RoleSchema.Meta.fields, "bindings"]


class RoleViewSet(ServiceViewSet):
    serializer_class = BotRoleSchema
    lookup_field = "name"

    def visible(self) -> Any:
        rows = roles.visible_roles(self.actor)
        return rows.prefetch_related("bindings__resource", "bindings__credential")

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return self.visible().get(pk=roles.save_role(actor=self.actor, role=instance, data=data).pk)

    def remove(self, instance: Any) -> None:
        roles.delete_role(actor=self.actor, role=instance)

    @extend_schema(responses=ReplayedSchema)
    @action(detail=True, methods=["post"])
    def replay(self, request: Request, name: str) -> Response:
        """Which recent calls this change to the role would decide differently. Nothing is saved."""
        found = replay(
            actor=self.actor,
            holder=self.get_object(),
            change=lambda: self.save(self.get_object(), self.body),
        )
        return Response(ReplayedSchema(found).data)
