from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from monstrum.core import manifest
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.schema import Schema, Text, validate
from monstrum.core.viewsets import ActorViewSet
from monstrum.workspaces.models import Workspace


class ManifestSchema(Schema):
    manifest = Text(
        style={"widget": "textarea", "rows": 24, "code": True},
        required=True,
        allow_blank=False,
        help_text="YAML. Secrets shown as references stay as they are.",
    )
    dry_run = serializers.BooleanField(default=False)


class AppliedSchema(Schema):
    changes = serializers.ListField(child=serializers.CharField())
    warnings = serializers.ListField(child=serializers.CharField())


def apply_manifest(actor: Actor, data: dict[str, Any]) -> manifest.Applying:
    actor.require("bots.manage")
    values = validate(ManifestSchema, data)
    with at("manifest"):
        document = manifest.parse(values["manifest"])
    current = Workspace.objects.get(pk=actor.workspace_id).name
    if document.get("workspace", current) != current:
        raise Invalid({"workspace": f"You are in the workspace {current}. Switch first."})
    for key in document.keys() & manifest.sections.keys():
        actor.require(manifest.sections[key].permission)
    return manifest.apply(
        lambda: actor, document, workspace_id=actor.workspace_id, dry_run=values["dry_run"]
    )


class ManifestViewSet(ActorViewSet):
    serializer_class = ManifestSchema

    @action(detail=False)
    def export(self, request: Request) -> Response:
        self.actor.require("bots.manage")
        name = Workspace.objects.get(pk=self.actor.workspace_id).name
        return Response({"manifest": manifest.export(self.actor, name)})

    @extend_schema(responses=AppliedSchema)
    @action(detail=False, methods=["post"])
    def apply(self, request: Request) -> Response:
        return Response(AppliedSchema(apply_manifest(self.actor, self.body)).data)


router = SimpleRouter()
router.register("manifest", ManifestViewSet, "manifest")
