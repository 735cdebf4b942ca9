from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from bots.access import get_bot
from bots.history import access, timeline
from bots.history.filters import TaskFilter
from bots.history.models import Task
from bots.runtime import tasks
from monstrum.audit.models import Entry
from monstrum.core.schema import Schema, validate
from monstrum.core.viewsets import ReadViewSet


class _AnyText(serializers.CharField):
    """`tasks.submit` bounds an instruction, and makes every character storable."""

    def run_validators(self, value: Any) -> None:
        pass


class NewTaskSchema(Schema):
    bot = serializers.CharField(help_text="The bot's slug.")
    instruction = _AnyText()


class TaskSchema(serializers.ModelSerializer):
    bot = serializers.CharField(source="bot.slug", allow_null=True, read_only=True)
    cost_usd = serializers.FloatField(read_only=True)

    class Meta:
        model = Task
        fields = [
            *("id", "bot", "bot_name", "bot_version", "conversation", "parent"),
            *("source", "requester", "internal"),
            *("status", "instruction", "output", "error", "plan", "tokens", "cost_usd"),
            *("created_at", "started_at", "finished_at"),
        ]


class EventSchema(serializers.ModelSerializer):
    data = serializers.DictField()  # type: ignore[assignment]

    class Meta:
        model = Entry
        fields = ["id", "at", "actor", "action", "target", "data"]


class ModelRequestSchema(serializers.Serializer):
    system = serializers.CharField()
    tools = serializers.ListField(child=serializers.CharField())
    summary = serializers.CharField(help_text="Stands for the messages before these.")
    left_out = serializers.IntegerField(help_text="Older messages that were sent but are not here.")
    messages = serializers.ListField(child=serializers.DictField())


class TaskViewSet(ReadViewSet):
    serializer_class = TaskSchema
    filterset_class = TaskFilter

    def visible(self) -> Any:
        return access.visible_tasks(self.actor).select_related("bot")

    def filter_queryset(self, queryset: Any) -> Any:
        """An internal task is left out of lists, but whoever has its id can open it."""
        return super().filter_queryset(queryset) if self.action == "list" else queryset

    @extend_schema(request=NewTaskSchema, responses={202: TaskSchema})
    def create(self, request: Request) -> Response:
        values = validate(NewTaskSchema, self.body)
        bot = get_bot(self.actor, values["bot"])
        task = tasks.submit(
            actor=self.actor, bot=bot, instruction=values["instruction"], source="api"
        )
        return self.show(task, 202)

    @extend_schema(responses=EventSchema(many=True), filters=False)
    @action(detail=True)
    def events(self, request: Request, pk: str) -> Response:
        page = self.paginate_queryset(access.timeline(self.get_object()))
        return self.get_paginated_response(EventSchema(page, many=True).data)

    @extend_schema(responses=ModelRequestSchema)
    @action(detail=True, url_path=r"events/(?P<event>\d+)/request")
    def model_request(self, request: Request, pk: str, event: str) -> Response:
        """What a `model.request` event sent."""
        task = self.get_object()
        entry = get_object_or_404(access.timeline(task), pk=event, action="model.request")
        return Response(timeline.request_of(task, entry))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        return self.show(tasks.cancel(actor=self.actor, task=self.get_object()))

    @extend_schema(request=None, responses={202: TaskSchema})
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        """Start a new task with the same instruction."""
        return self.show(tasks.retry(actor=self.actor, task=self.get_object()), 202)
