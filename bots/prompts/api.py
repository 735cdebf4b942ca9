from typing import Any

from django.db import transaction
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.access import get_bot
from bots.models import Bot
from bots.prompts import assembly, skills, templates
from bots.runtime import guardian
from bots.tools import RunContext
from monstrum.core.actor import Actor
from monstrum.core.viewsets import ActorViewSet, ServiceViewSet
from monstrum.providers.choice import BYTES_PER_TOKEN


class TemplateSchema(serializers.Serializer):
    key = serializers.CharField()
    text = serializers.CharField()
    source = serializers.ChoiceField(["bot", "workspace", "system"])  # type: ignore[assignment]


class PreviewSchema(serializers.Serializer):
    text = serializers.CharField()
    characters = serializers.IntegerField()
    tokens = serializers.IntegerField(help_text="An estimate.")


class UploadSchema(serializers.Serializer):
    file = serializers.FileField(help_text="A SKILL.md, or a zip that holds one.")


class ShownSkillSchema(skills.SkillSchema):
    files = serializers.ListField(source="paths", child=serializers.CharField(), read_only=True)

    class Meta(skills.SkillSchema.Meta):
        fields = [*skills.SkillSchema.Meta.fields, "files"]


def preview(actor: Actor, bot: Bot, kind: str | None) -> dict[str, Any]:
    """The system prompt that this person's next task, session or group chat would get."""
    actor.require("bots.manage")
    kind = kind if kind in ("task", "group") else "session"
    context = RunContext(
        actor.workspace_id, bot, user_id=actor.user_id, source="chat", kind=str(kind)
    )
    with transaction.atomic():
        text = assembly.preview(context, guardian.resolve(context).values())
    return {
        "kind": kind,
        "text": text,
        "characters": len(text),
        "tokens": len(text.encode()) // BYTES_PER_TOKEN,
    }


class TemplateViewSet(ActorViewSet):
    serializer_class = TemplateSchema

    def bot(self) -> Bot | None:
        return get_bot(self.actor, self.kwargs["slug"]) if "slug" in self.kwargs else None

    def list(self, request: Request, **kwargs: Any) -> Response:
        tiers = templates.effective(self.bot(), self.actor.workspace_id)
        self.actor.require("bots.manage")
        rows = [
            {"key": key, "text": text, "source": source} for key, (text, source) in tiers.items()
        ]
        return self.get_paginated_response(self.paginate_queryset(rows))

    @extend_schema(request=templates.TemplatesSchema, responses=TemplateSchema(many=True))
    def create(self, request: Request, **kwargs: Any) -> Response:
        """Set the given templates. An empty text resets one."""
        templates.save_templates(actor=self.actor, bot=self.bot(), data=self.body)
        return self.list(request)


class BotTemplateViewSet(TemplateViewSet):
    @extend_schema(responses=PreviewSchema)
    @action(detail=False)
    def preview(self, request: Request, slug: str) -> Response:
        """The assembled system prompt. `?kind=` is session, task or group."""
        return Response(preview(self.actor, get_bot(self.actor, slug), request.GET.get("kind")))


class SkillViewSet(ServiceViewSet):
    serializer_class = ShownSkillSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return skills.managed(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        return skills.save_skill(actor=self.actor, skill=instance, data=data)

    def remove(self, instance: Any) -> None:
        skills.delete_skill(actor=self.actor, skill=instance)


class SkillPackageViewSet(ActorViewSet):
    serializer_class = ShownSkillSchema
    parser_classes = [MultiPartParser]

    @extend_schema(request=UploadSchema)
    def create(self, request: Request) -> Response:
        return self.show(skills.upload(actor=self.actor, file=request.FILES.get("file")), 201)


router = SimpleRouter()
router.register("prompts", TemplateViewSet, "prompt")
router.register(r"bots/(?P<slug>[^/]+)/prompts", BotTemplateViewSet, "bot-prompt")
router.register("skills", SkillViewSet, "skill")
router.register("skill-packages", SkillPackageViewSet, "skill-package")
