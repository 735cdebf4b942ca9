from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from monstrum.core.viewsets import ReadViewSet
from monstrum.inbox import services
from monstrum.inbox.models import Notice


class NoticeSchema(serializers.ModelSerializer):
    read = serializers.BooleanField()

    class Meta:
        model = Notice
        fields = ["id", "kind", "title", "text", "url", "read", "created_at"]


class InboxViewSet(ReadViewSet):
    serializer_class = NoticeSchema

    def visible(self) -> Any:
        return services.visible_notices(self.actor)

    @extend_schema(request=None, responses={204: None})
    @action(detail=False, methods=["post"])
    def read(self, request: Request) -> Response:
        """Mark everything as read."""
        services.mark_all_read(self.actor)
        return Response(status=204)


router = SimpleRouter()
router.register("inbox", InboxViewSet, "inbox")
