from typing import Any

from django.db import transaction
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots import access, services
from bots.registries import parts
from bots.schemas import BotSchema
from monstrum.core.errors import at
from monstrum.core.manifest import Applying
from monstrum.core.viewsets import ServiceViewSet


class BotViewSet(ServiceViewSet):
    """Fields are those of the manifest. One bot also shows, and takes, parts such as `bindings`."""

    serializer_class = BotSchema
    lookup_field = "slug"
    http_method_names = ["get", "post", "patch"]

    def visible(self) -> Any:
        return access.visible_bots(self.actor).select_related("provider")

    def retrieve(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        return self.show(self.get_object())

    def show(self, instance: Any, code: int = 200) -> Response:
        response = super().show(instance, code)
        if self.actor.can("bots.manage"):
            shown = {
                key: part.export(self.actor, instance) for key, part in parts.items() if part.cloned
            }
            response.data = {**response.data, **{k: v for k, v in shown.items() if v is not None}}
        return response

    @transaction.atomic
    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        own = {key: value for key, value in data.items() if key not in parts}
        bot = services.save_bot(actor=self.actor, bot=instance, data=own)
        for key in (key for key in parts if key in data):
            with at(key):
                parts[key].apply(self.actor, bot, data[key], Applying(None))
        return bot


router = SimpleRouter()
router.register("bots", BotViewSet, "bot")
