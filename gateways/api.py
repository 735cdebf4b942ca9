from functools import cached_property
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.access import get_bot
from bots.models import Bot
from gateways import connections, senders, services
from gateways.destination import address_of
from gateways.models import Chat, Gateway, Inbound, Outbound, Sender
from gateways.schemas import ChatSchema, CodeSchema, GatewaySchema, SenderSchema
from monstrum.core.schema import validate
from monstrum.core.viewsets import ActorViewSet, Outcome, ReadViewSet, ServiceViewSet


class ShownGatewaySchema(GatewaySchema):
    secret_names = serializers.ListField(child=serializers.CharField(), read_only=True)
    webhook_url = serializers.SerializerMethodField()
    state = serializers.SerializerMethodField()
    error = serializers.SerializerMethodField()
    withheld = serializers.SerializerMethodField()

    class Meta(GatewaySchema.Meta):
        fields = [
            *GatewaySchema.Meta.fields,
            *("secret_names", "webhook_url", "state", "error", "withheld"),
        ]

    def get_withheld(self, gateway: Gateway) -> list[str]:
        return senders.withheld(gateway)

    def get_webhook_url(self, gateway: Gateway) -> str | None:
        return gateway.webhook_url if gateway.kind.takes_webhooks(gateway.config) else None

    def get_state(self, gateway: Gateway) -> str:
        return connections.state_of(gateway)[0]

    def get_error(self, gateway: Gateway) -> str:
        return connections.state_of(gateway)[1]


class ShownChatSchema(ChatSchema):
    address = serializers.SerializerMethodField()

    class Meta(ChatSchema.Meta):
        fields = [*ChatSchema.Meta.fields, "address"]

    def get_address(self, chat: Chat) -> str:
        return address_of(chat.gateway, chat.external_id)


class ShownSenderSchema(SenderSchema):
    user = serializers.CharField(read_only=True, allow_null=True)
    pairing_code = serializers.CharField(read_only=True)

    class Meta(SenderSchema.Meta):
        fields = [*SenderSchema.Meta.fields, "user", "by_email", "pairing_code"]
        read_only_fields = ["by_email"]


class DeliverySchema(serializers.ModelSerializer):
    chat = serializers.CharField(source="line")
    text = serializers.SerializerMethodField()

    class Meta:
        model = Outbound
        fields = ["id", "kind", "chat", "text", "task", "status", "tries", "error", "created_at"]

    def get_text(self, delivery: Outbound) -> str | None:
        return delivery.text if self.context["actor"].can("history.view_all") else None


class ReceivedSchema(serializers.ModelSerializer):
    class Meta:
        model = Inbound
        fields = ["id", "key", "sender", "status", "note", "task", "created_at"]


class LinkSchema(serializers.ModelSerializer):
    bot = serializers.CharField(source="gateway.bot.slug")
    gateway = serializers.CharField()
    sender = serializers.CharField(source="external_id")

    class Meta:
        model = Sender
        fields = ["id", "bot", "gateway", "sender", "name", "by_email"]


class _OfBot(ActorViewSet):
    @cached_property
    def bot(self) -> Bot:
        return get_bot(self.actor, self.kwargs["slug"])

    @cached_property
    def gateway(self) -> Gateway:
        return services.get_gateway(self.actor, self.bot, self.kwargs["gateway"])


class GatewayViewSet(_OfBot, ServiceViewSet):
    serializer_class = ShownGatewaySchema
    lookup_field = "name"

    def visible(self) -> Any:
        return services.managed(self.actor, self.bot)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.save_gateway(actor=self.actor, bot=self.bot, gateway=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete_gateway(actor=self.actor, gateway=instance)

    @extend_schema(request=None, responses=Outcome)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, **kwargs: Any) -> Response:
        outcome = services.test_connection(actor=self.actor, gateway=self.get_object())
        return Response({"detail": outcome})


class _ByPlatformId(_OfBot, ServiceViewSet):
    lookup_field = "external_id"
    service: Any

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        data = {**data, "id": instance.external_id} if instance else data
        return self.service(actor=self.actor, gateway=self.gateway, data=data)

    def remove(self, instance: Any) -> None:
        services.forget(actor=self.actor, row=instance)


class ChatViewSet(_ByPlatformId):
    serializer_class = ShownChatSchema
    service = staticmethod(services.save_chat)

    def visible(self) -> Any:
        return self.gateway.chats.all()


class SenderViewSet(_ByPlatformId):
    serializer_class = ShownSenderSchema
    service = staticmethod(services.save_sender)

    def visible(self) -> Any:
        return self.gateway.people.select_related("user")

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def unlink(self, request: Request, **kwargs: Any) -> Response:
        senders.unlink(actor=self.actor, sender=(sender := self.get_object()))
        return self.show(sender)


class DeliveryViewSet(_OfBot, ReadViewSet):
    serializer_class = DeliverySchema
    filterset_fields = ["status", "kind"]

    def visible(self) -> Any:
        return self.gateway.outbox.all()

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def resend(self, request: Request, **kwargs: Any) -> Response:
        return self.show(services.resend(actor=self.actor, delivery=self.get_object()))


class ReceivedViewSet(_OfBot, ReadViewSet):
    serializer_class = ReceivedSchema
    filterset_fields = ["status"]

    def visible(self) -> Any:
        return self.gateway.inbox.defer("message")


class LinkViewSet(mixins.ListModelMixin, ActorViewSet):
    """The chat accounts that act as you."""

    serializer_class = LinkSchema

    def visible(self) -> Any:
        return senders.links_of(self.actor)

    @extend_schema(request=CodeSchema, responses={201: LinkSchema})
    def create(self, request: Request) -> Response:
        sender = senders.find_code(self.actor, validate(CodeSchema, self.body)["code"])
        senders.link(actor=self.actor, sender=sender)
        return self.show(sender, status.HTTP_201_CREATED)

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, pk: str) -> Response:
        senders.unlink(actor=self.actor, sender=self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)


_GATEWAYS = r"bots/(?P<slug>[^/]+)/gateways"
_ONE = rf"{_GATEWAYS}/(?P<gateway>[^/]+)"

router = SimpleRouter()
router.register(_GATEWAYS, GatewayViewSet, "gateway")
router.register(f"{_ONE}/chats", ChatViewSet, "gateway-chat")
router.register(f"{_ONE}/people", SenderViewSet, "gateway-person")
router.register(f"{_ONE}/deliveries", DeliveryViewSet, "gateway-delivery")
router.register(f"{_ONE}/messages", ReceivedViewSet, "gateway-message")
router.register("chat-links", LinkViewSet, "chat-link")
