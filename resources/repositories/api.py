from typing import Any

from django.http import Http404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.history.access import visible_conversations
from bots.history.models import Conversation
from monstrum.core.viewsets import ActorViewSet
from resources.repositories import changes

_CONVERSATION = OpenApiParameter("conversation", OpenApiTypes.UUID, "path")


class ChangeSchema(serializers.Serializer):
    resource = serializers.CharField()
    patch = serializers.CharField(source="text")
    digest = serializers.CharField()


class PushedSchema(serializers.Serializer):
    commit = serializers.CharField()


class ChangeViewSet(ActorViewSet):
    serializer_class = ChangeSchema
    lookup_url_kwarg = "resource"

    def conversation(self) -> Conversation:
        return get_object_or_404(visible_conversations(self.actor), pk=self.kwargs["conversation"])

    @extend_schema(parameters=[_CONVERSATION])
    def list(self, request: Request, **kwargs: Any) -> Response:
        """What the conversation has changed, as one patch for each repository."""
        page = self.paginate_queryset(changes.of_conversation(self.conversation()))
        return self.get_paginated_response(ChangeSchema(page, many=True).data)

    @extend_schema(
        parameters=[_CONVERSATION, OpenApiParameter("resource", str, "path")],
        request=changes.PushSchema,
        responses=PushedSchema,
    )
    @action(detail=True, methods=["post"])
    def push(self, request: Request, resource: str, **kwargs: Any) -> Response:
        conversation = self.conversation()
        for change in changes.of_conversation(conversation):
            if change.resource.name == resource:
                commit = changes.push(
                    actor=self.actor, conversation=conversation, change=change, data=self.body
                )
                return Response({"commit": commit})
        raise Http404


router = SimpleRouter()
router.register(r"conversations/(?P<conversation>[^/]+)/changes", ChangeViewSet, "change")
