from typing import Any

from django_filters import CharFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.access import visible_bots
from bots.schedules import services
from bots.schedules.models import Firing, Schedule
from bots.schedules.schemas import PreviewSchema, ScheduleSchema
from monstrum.core.errors import Invalid
from monstrum.core.schema import Named, Schema, validate
from monstrum.core.viewsets import ServiceViewSet


class _OfBot(Schema):
    bot = Named(visible_bots, "slug")


class ShownScheduleSchema(ScheduleSchema):
    bot = serializers.CharField(source="bot.slug", help_text="The bot's slug. It cannot change.")
    description = serializers.CharField(read_only=True)
    runs_as = serializers.CharField(source="sender.name", read_only=True)

    class Meta(ScheduleSchema.Meta):
        read_only_fields = ["self_made", "next_run_at", "last_run_at", "failures"]
        fields = [
            *("id", "bot", *ScheduleSchema.Meta.fields),
            *("description", "runs_as", *read_only_fields),
        ]


class FiringSchema(serializers.ModelSerializer):
    delivery_status = serializers.CharField()

    class Meta:
        model = Firing
        fields = [
            *("id", "due_at", "manual", "target", "started", "status", "reason"),
            *("delivered_to", "delivery_status", "delivery_error"),
        ]


class TimesSchema(Schema):
    times = serializers.ListField(child=serializers.DateTimeField())
    description = serializers.CharField()


class ScheduleFilter(FilterSet):
    bot = CharFilter("bot__slug")

    class Meta:
        model = Schedule
        fields = ["enabled"]


class ScheduleViewSet(ServiceViewSet):
    serializer_class = ShownScheduleSchema
    filterset_class = ScheduleFilter

    def visible(self) -> Any:
        return services.visible_schedules(self.actor).select_related("bot")

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        data = {**data}
        named = {"bot": data.pop("bot", instance and instance.bot.slug)}
        bot = validate(_OfBot, named, actor=self.actor)["bot"]
        if instance and bot != instance.bot:
            raise Invalid({"bot": "A schedule cannot move to another bot. Create a new one."})
        return services.save_schedule(actor=self.actor, bot=bot, schedule=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete_schedule(actor=self.actor, schedule=instance)

    @extend_schema(request=PreviewSchema, responses=TimesSchema)
    @action(detail=False, methods=["post"])
    def preview(self, request: Request) -> Response:
        description, times = services.preview(self.body)
        return Response(TimesSchema({"times": times, "description": description}).data)

    @extend_schema(request=None, responses={202: FiringSchema})
    @action(detail=True, methods=["post"])
    def run(self, request: Request, pk: str) -> Response:
        fired = services.run_now(actor=self.actor, schedule=self.get_object())
        return Response(FiringSchema(services.with_deliveries([fired])[0]).data, 202)

    @extend_schema(responses=FiringSchema(many=True), filters=False)
    @action(detail=True)
    def history(self, request: Request, pk: str) -> Response:
        rows = self.get_object().firings.all()
        page = services.with_deliveries(self.paginate_queryset(rows) or ())
        return self.get_paginated_response(FiringSchema(page, many=True).data)


router = SimpleRouter()
router.register("schedules", ScheduleViewSet, "schedule")
