from typing import Any

from django.db import transaction
from django_filters import BooleanFilter, CharFilter, FilterSet
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.generics import get_object_or_404
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.access import get_bot, visible_bots
from bots.chat import attachments, services, shares
from bots.chat.embed import exposure
from bots.chat.embed import services as embeds
from bots.chat.models import Share
from bots.chat.schemas import (
    ConversationChangeSchema,
    EmbedSchema,
    ModelChoiceSchema,
    NewShareSchema,
)
from bots.history.api.tasks import TaskSchema
from bots.history.models import Conversation, Message
from bots.models import Bot
from monstrum.core.schema import Schema, validate
from monstrum.core.viewsets import ActorViewSet, ServiceViewSet
from monstrum.providers import services as providers


class _MessageText(serializers.CharField):
    def run_validators(self, value: Any) -> None:
        """Left to `tasks.submit`, which bounds the text and makes it storable."""


class NewConversationSchema(ConversationChangeSchema):
    bot = serializers.CharField(help_text="The bot's slug.")


class NewMessageSchema(ModelChoiceSchema):
    text = _MessageText(default="", allow_blank=True, trim_whitespace=False)
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True),
        default=list,
        help_text="Text files and images. Send them as multipart/form-data.",
    )


class ConversationSchema(serializers.ModelSerializer):
    bot = serializers.CharField(source="bot.slug", read_only=True)
    user = serializers.CharField(source="user.username", allow_null=True, read_only=True)
    provider = serializers.SerializerMethodField()

    class Meta:
        model = Conversation
        fields = [
            *("id", "bot", "user", "source", "title", "provider", "model", "tainted"),
            *("created_at", "last_active_at", "ended_at"),
        ]

    def get_provider(self, conversation: Conversation) -> str:
        if "providers" not in self.context:
            offered = providers.in_workspace(self.context["actor"])
            self.context["providers"] = dict(offered.values_list("pk", "name"))
        return self.context["providers"].get(conversation.provider_id, "")


class MessageSchema(serializers.ModelSerializer):
    text = serializers.CharField(source="neutral.text")
    parts = serializers.SerializerMethodField()

    class Meta:
        model = Message
        fields = ["id", "task", "role", "state", "text", "parts", "data"]

    def get_parts(self, message: Message) -> list[dict[str, Any]]:
        return [{k: v for k, v in part.items() if k != "extra"} for part in message.parts]


class ConversationFilter(FilterSet):
    bot = CharFilter("bot__slug")
    source = CharFilter()
    open = BooleanFilter("ended_at", "isnull")
    search = CharFilter(method=lambda rows, name, words: services.search(rows, words))


class ConversationViewSet(ServiceViewSet):
    serializer_class = ConversationSchema
    filterset_class = ConversationFilter

    def visible(self) -> Any:
        return services.readable(self.actor).select_related("bot", "user")

    @extend_schema(request=NewConversationSchema, responses={201: ConversationSchema})
    @transaction.atomic
    def create(self, request: Request, **kwargs: Any) -> Response:
        values = validate(NewConversationSchema, self.body)
        started = services.start(actor=self.actor, bot=get_bot(self.actor, values.pop("bot")))
        return self.show(self.save(started, values), 201)

    @extend_schema(request=ConversationChangeSchema)
    def partial_update(self, request: Request, **kwargs: Any) -> Response:
        return super().partial_update(request, **kwargs)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.change(actor=self.actor, conversation=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete(actor=self.actor, conversation=instance)

    @extend_schema(responses=MessageSchema(many=True), filters=False)
    @action(detail=True, parser_classes=[JSONParser, MultiPartParser])
    def messages(self, request: Request, pk: str) -> Response:
        """The transcript, oldest first, without answers that were regenerated."""
        page = self.paginate_queryset(self.get_object().messages.exclude(task__superseded=True))
        return self.get_paginated_response(MessageSchema(page, many=True).data)

    @extend_schema(request=NewMessageSchema, responses={202: TaskSchema})
    @messages.mapping.post
    def send(self, request: Request, pk: str) -> Response:
        """Start a task that answers the message, after those that are ahead of it."""
        conversation, values = self.get_object(), validate(NewMessageSchema, self.body)
        text, files = values.pop("text"), attachments.read(values.pop("files"))
        with transaction.atomic():
            self.save(conversation, values)
            task = services.send(
                actor=self.actor,
                bot=conversation.bot,
                conversation=conversation,
                text=text,
                files=files,
            )
        return Response(TaskSchema(task).data, 202)

    @extend_schema(request=None, responses={202: TaskSchema})
    @action(detail=True, methods=["post"])
    def regenerate(self, request: Request, pk: str) -> Response:
        found = self.get_object()
        task = services.regenerate(actor=self.actor, bot=found.bot, conversation=found)
        return Response(TaskSchema(task).data, 202)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def stop(self, request: Request, pk: str) -> Response:
        services.require_own(self.actor, found := self.get_object())
        services.stop(actor=self.actor, conversation=found)
        return self.show(found)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def end(self, request: Request, pk: str) -> Response:
        services.end(actor=self.actor, conversation=(found := self.get_object()))
        return self.show(found)


class ShareSchema(serializers.ModelSerializer):
    url = serializers.CharField(read_only=True)

    class Meta:
        model = Share
        fields = ["id", "conversation", "title", "url", "tool_details", "created_at"]


class ShareRequestSchema(NewShareSchema):
    conversation = serializers.UUIDField()


class ShareViewSet(ServiceViewSet):
    serializer_class = ShareSchema
    http_method_names = ["get", "post", "delete"]

    def visible(self) -> Any:
        return shares.visible(self.actor)

    @extend_schema(request=ShareRequestSchema, responses={201: ShareSchema})
    def create(self, request: Request, **kwargs: Any) -> Response:
        values = validate(ShareRequestSchema, self.body)
        found = get_object_or_404(services.readable(self.actor), pk=values.pop("conversation"))
        return self.show(shares.create(actor=self.actor, conversation=found, data=values), 201)

    def remove(self, instance: Any) -> None:
        shares.revoke(actor=self.actor, share=instance)


class ExposedToolSchema(Schema):
    bot = serializers.CharField(help_text="This bot, or one that works for it.")
    resource = serializers.CharField()
    operation = serializers.CharField()
    read_only = serializers.BooleanField()  # type: ignore[assignment]
    limits = serializers.CharField()
    approval = serializers.CharField()


class EmbedStateSchema(EmbedSchema):
    url = serializers.CharField(read_only=True, allow_null=True)
    script_url = serializers.CharField(read_only=True, allow_null=True)
    tools = ExposedToolSchema(many=True, read_only=True, help_text="What visitors can reach.")

    class Meta(EmbedSchema.Meta):
        fields = [*EmbedSchema.Meta.fields, "url", "script_url", "tools"]


class EmbedViewSet(ActorViewSet):
    serializer_class = EmbedStateSchema
    lookup_field = "slug"

    def visible(self) -> Any:
        return visible_bots(self.actor)

    @action(detail=True)
    def embed(self, request: Request, slug: str) -> Response:
        bot = get_bot(self.actor, slug)
        self.actor.require("bots.manage")
        return self._state(bot, embeds.settings_of(self.actor.workspace_id, bot.pk))

    @embed.mapping.patch
    def change(self, request: Request, slug: str) -> Response:
        bot = get_bot(self.actor, slug)
        return self._state(bot, embeds.save(actor=self.actor, bot=bot, data=self.body))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="embed/new-address")
    def new_address(self, request: Request, slug: str) -> Response:
        bot = get_bot(self.actor, slug)
        return self._state(bot, embeds.change_address(actor=self.actor, bot=bot))

    def _state(self, bot: Bot, embed: Any) -> Response:
        reaches = exposure.of_bot(self.actor.workspace_id, bot)
        embed.tools = [tool for reach in reaches for tool in reach.tools]
        return self.show(embed)


router = SimpleRouter()
router.register("conversations", ConversationViewSet, "conversation")
router.register("shares", ShareViewSet, "share")
router.register("bots", EmbedViewSet, "bot-embed")
