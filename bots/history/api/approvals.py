from typing import Any

from django_filters import CharFilter, FilterSet, UUIDFilter
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from bots.history.models import Approval
from bots.history.schemas import ApproveSchema, DenySchema
from bots.runtime import approvals
from monstrum.core.schema import validate
from monstrum.core.viewsets import ReadViewSet


class ApprovalSchema(serializers.ModelSerializer):
    bot = serializers.CharField(source="task.bot.slug", read_only=True)
    requester = serializers.CharField(source="task.requester", read_only=True)

    class Meta:
        model = Approval
        fields = [
            *("id", "task", "bot", "requester", "tool", "resource", "operation", "arguments"),
            *("reason", "waivable", "status", "decided_by", "note"),
            *("created_at", "expires_at", "decided_at"),
        ]


class ApprovalFilter(FilterSet):
    bot = CharFilter("task__bot__slug")
    task = UUIDFilter("task")

    class Meta:
        model = Approval
        fields = ["status"]


class ApprovalViewSet(ReadViewSet):
    serializer_class = ApprovalSchema
    filterset_class = ApprovalFilter

    def visible(self) -> Any:
        return approvals.visible_approvals(self.actor).select_related("task__bot")

    @extend_schema(request=ApproveSchema)
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, pk: str) -> Response:
        """Let this call run once, with exactly these arguments."""
        return self._decide(True, ApproveSchema)

    @extend_schema(request=DenySchema)
    @action(detail=True, methods=["post"])
    def deny(self, request: Request, pk: str) -> Response:
        return self._decide(False, DenySchema)

    def _decide(self, approve: bool, schema: Any) -> Response:
        approval, values = self.get_object(), validate(schema, self.body)
        return self.show(
            approvals.decide(actor=self.actor, approval=approval, approve=approve, **values)
        )
