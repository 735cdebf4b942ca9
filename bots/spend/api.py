from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.spend import services
from monstrum.core.money import to_usd
from monstrum.core.viewsets import ActorViewSet


class StandingSchema(serializers.Serializer):
    bot = serializers.CharField(allow_null=True, help_text="A slug, or null for the workspace.")
    limit_usd = serializers.FloatField(allow_null=True)
    spent_usd = serializers.FloatField()


class BudgetViewSet(ActorViewSet):
    serializer_class = StandingSchema

    def list(self, request: Request) -> Response:
        """This month's spend against each monthly budget."""
        rows = [
            {
                "bot": row["bot"] and row["bot"].slug,
                "limit_usd": row["limit"] and to_usd(row["limit"]),
                "spent_usd": to_usd(row["spent"]),
            }
            for row in self.paginate_queryset(services.standing(self.actor)) or ()
        ]
        return self.get_paginated_response(rows)

    @extend_schema(request=services.BudgetSchema, responses=services.BudgetSchema)
    @action(detail=False, methods=["patch"])
    def workspace(self, request: Request) -> Response:
        return Response(
            services.BudgetSchema(services.save_budget(actor=self.actor, data=self.body)).data
        )


router = SimpleRouter()
router.register("budgets", BudgetViewSet, "budget")
