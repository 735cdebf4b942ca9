from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots import access, groups, services, versions
from bots.models import BotVersion
from bots.registries import parts
from bots.schemas import ArrangementSchema, BotSchema, GroupSchema
from monstrum.core.viewsets import ReadViewSet, ServiceViewSet


class BotViewSet(ServiceViewSet):
    """Fields are those of the manifest. One bot also shows, and takes, parts such as `bindings`."""

    serializer_class = BotSchema
    lookup_field = "slug"

    def visible(self) -> Any:
        return access.with_settings(access.visible_bots(self.actor))

    def retrieve(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        return self.show(self.get_object())

    def show(self, instance: Any, code: int = 200) -> Response:
        response = super().show(self.visible().get(pk=instance.pk), code)
        if self.actor.can("bots.manage"):
            hidden = versions.hidden_parts(self.actor)
            shown = {
                key: part.export(self.actor, instance)
                for key, part in parts.items()
                if part.cloned and key not in hidden
            }
            response.data = {**response.data, **{k: v for k, v in shown.items() if v is not None}}
        return response

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return services.save_with_parts(actor=self.actor, bot=instance, data=data)

    def remove(self, instance: Any) -> None:
        services.delete_bot(actor=self.actor, bot=instance)

    @extend_schema(request=BotSchema(partial=True), responses={201: BotSchema})
    @action(detail=True, methods=["post"])
    def clone(self, request: Request, slug: str) -> Response:
        """The body is optional: what it holds replaces the copied settings."""
        clone = services.clone_bot(actor=self.actor, bot=self.get_object(), data=self.body)
        return self.show(clone, 201)

    @extend_schema(responses={200: {"type": "object"}})
    @action(detail=True)
    def dependents(self, request: Request, slug: str) -> Response:
        """What deleting the bot would remove or break."""
        return Response({"results": services.consequences(self.actor, self.get_object())})


class BotVersionSchema(serializers.ModelSerializer):
    state = serializers.SerializerMethodField()

    class Meta:
        model = BotVersion
        fields = ["number", "author", "note", "created_at", "state"]

    def get_state(self, version: BotVersion) -> dict[str, Any]:
        hidden = versions.hidden_parts(self.context["actor"])
        return {key: value for key, value in version.state.items() if key not in hidden}


class VersionViewSet(ReadViewSet):
    serializer_class = BotVersionSchema
    lookup_field = "number"
    lookup_value_regex = "[0-9]{1,9}"

    def visible(self) -> Any:
        return versions.of_bot(self.actor, access.get_bot(self.actor, self.kwargs["slug"]))

    @extend_schema(responses={200: {"type": "object"}})
    @action(detail=True)
    def diff(self, request: Request, slug: str, number: str) -> Response:
        """For each setting that this version changed, the lines of a unified diff."""
        version = self.get_object()
        earlier = self.visible().filter(number__lt=version.number).first()
        return Response(versions.diff(self.actor, earlier.state if earlier else {}, version.state))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def rollback(self, request: Request, slug: str, number: str) -> Response:
        """Answers with the new version."""
        version = self.get_object()
        bot = services.roll_back(actor=self.actor, bot=version.bot, version=version)
        return self.show(versions.of_bot(self.actor, bot).first())


class GroupViewSet(ServiceViewSet):
    serializer_class = GroupSchema
    lookup_value_regex = "[0-9]{1,18}"

    def visible(self) -> Any:
        self.actor.require("bots.manage")
        return groups.in_workspace(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return groups.save_group(actor=self.actor, group=instance, data=data)

    def remove(self, instance: Any) -> None:
        groups.delete_group(actor=self.actor, group=instance)

    @extend_schema(request=ArrangementSchema, responses={204: None})
    @action(detail=False, methods=["post"])
    def arrange(self, request: Request) -> Response:
        """Reorder the groups, or the bots of one group."""
        groups.arrange(actor=self.actor, data=self.body)
        return Response(status=204)


router = SimpleRouter()
router.register("bots", BotViewSet, "bot")
router.register("bots/(?P<slug>[^/]+)/versions", VersionViewSet, "bot-version")
router.register("bot-groups", GroupViewSet, "bot-group")
