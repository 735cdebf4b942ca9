from typing import Any

from rest_framework import mixins, serializers
from rest_framework.routers import SimpleRouter

from monstrum.core.schema import ModelSchema
from monstrum.core.viewsets import ActorViewSet
from resources import services
from resources.wallets.models import Transfer


class TransferSchema(ModelSchema):
    chain_id = serializers.IntegerField(source="wallet.chain_id")
    sender = serializers.CharField(source="wallet.address")
    state = serializers.CharField(help_text="unknown, sent, rejected, confirmed or failed")

    class Meta:
        model = Transfer
        fields = [
            *("id", "created_at", "bot_name", "chain_id", "sender", "recipient"),
            *("asset", "amount", "max_fee", "nonce", "hash", "state"),
        ]


class TransferViewSet(mixins.ListModelMixin, ActorViewSet):
    """What a Web3 resource has signed, newest first."""

    serializer_class = TransferSchema

    def visible(self) -> Any:
        resource = services.get_resource(self.actor, self.kwargs["resource"])
        return resource.transfers.select_related("wallet").order_by("-created_at", "-id")


router = SimpleRouter()
router.register("resources/(?P<resource>[^/]+)/transfers", TransferViewSet, "transfer")
