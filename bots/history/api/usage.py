from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from bots.access import get_bot
from bots.history import usage
from bots.history.schemas import PeriodSchema
from monstrum.core.money import to_usd
from monstrum.core.schema import validate
from monstrum.core.viewsets import ActorViewSet


class _Usd(serializers.FloatField):
    def to_representation(self, nanos: Any) -> Any:
        return float(to_usd(nanos))


class UsageFiguresSchema(serializers.Serializer):
    cost_usd = _Usd(source="cost")
    tokens = serializers.IntegerField()
    model_calls = serializers.IntegerField()
    tool_calls = serializers.IntegerField(help_text="Those that the Guardian allowed.")
    denials = serializers.IntegerField()
    pass_rate = serializers.FloatField(allow_null=True, help_text="In percent.")


class UsageShareSchema(serializers.Serializer):
    name = serializers.CharField()
    slug = serializers.CharField(allow_null=True)
    total = UsageFiguresSchema()
    days = serializers.DictField(child=UsageFiguresSchema(), help_text="Only days with usage.")


class UsageSchema(serializers.Serializer):
    total = UsageFiguresSchema()
    days = serializers.DictField(child=UsageFiguresSchema(), help_text="By UTC day.")
    bots = UsageShareSchema(many=True)


class BotFiguresSchema(serializers.Serializer):
    status = serializers.CharField()
    model = serializers.CharField(allow_null=True)
    month = UsageFiguresSchema()
    daily_average_usd = _Usd(source="daily_average")
    total_tokens = serializers.IntegerField()
    monthly_budget_usd = _Usd(source="budget", allow_null=True)
    budget_spent_usd = _Usd(source="budget_spent", help_text="Delegated work included.")


class UsageViewSet(ActorViewSet):
    serializer_class = UsageSchema
    pagination_class = None

    @extend_schema(parameters=[PeriodSchema], responses={200: UsageSchema})
    @action(detail=False, url_path="usage")
    def workspace(self, request: Request) -> Response:
        """The dashboard's figures, for the bots that are open to the caller."""
        days = validate(PeriodSchema, request.query_params.dict())["days"]
        return self.show(usage.period(self.actor, days))

    @extend_schema(responses=BotFiguresSchema)
    @action(detail=False, url_path=r"bots/(?P<slug>[^/]+)/status")
    def bot(self, request: Request, slug: str) -> Response:
        """The figures of a bot's status panel."""
        return Response(
            BotFiguresSchema(usage.status_of(self.actor, get_bot(self.actor, slug))).data
        )
