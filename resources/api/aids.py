from typing import Any
from uuid import UUID

from django.http import Http404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers as s
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from bots.access import get_bot
from bots.models import Bot
from monstrum.core.errors import at
from monstrum.core.schema import Lines, Schema, validate
from monstrum.core.viewsets import ActorViewSet, Outcome
from resources import bindings, roles
from resources.aids import log, narrowest, tighten, trying
from resources.aids.replay import replay
from resources.types.bot import graph


class AssignedRolesSchema(Schema):
    roles = Lines(required=True)


class EffectiveGrantSchema(Schema):
    granted_by = s.CharField(source="grant.label")
    role = s.CharField(source="binding.role.name", allow_null=True)
    resource = s.CharField(source="binding.resource.name", allow_null=True)
    credential = s.CharField(source="binding.credential.name", allow_null=True)
    tools = s.SerializerMethodField()
    scope = s.DictField(source="binding.scope", allow_null=True)
    ask = s.ListField(source="binding.ask", allow_null=True)
    approval = s.CharField(source="grant.approval")
    audience = s.CharField(source="grant.audience")

    def get_tools(self, held: trying.Held) -> list[str]:
        return [tool.name for tool in held.tools]


class TriedSchema(Schema):
    verdict = s.CharField(help_text="allow, ask or deny")
    reason = s.CharField()
    granted_by = s.CharField(source="grant.label", allow_null=True)
    runs_as = s.DictField(source="arguments")


class GrantChangeSchema(Schema):
    bindings = s.ListField(child=s.DictField(), required=False)
    roles = Lines()


class DifferenceSchema(Schema):
    bot = s.CharField()
    tool = s.CharField()
    count = s.IntegerField()
    last_at = s.DateTimeField()
    before = s.CharField()
    after = s.CharField()
    task = s.UUIDField(allow_null=True)
    arguments = s.DictField(allow_null=True)
    reason = s.CharField(allow_null=True)


class ReplayedSchema(Schema):
    days = s.IntegerField()
    calls = s.IntegerField()
    changed = s.IntegerField()
    complete = s.BooleanField()
    differences = DifferenceSchema(many=True)


class ProposedSchema(Schema):
    id = s.CharField()
    title = s.CharField()
    note = s.CharField()
    before = s.DictField(allow_null=True)
    after = s.DictField(allow_null=True)


class TighteningSchema(Schema):
    days = s.IntegerField()
    calls = s.IntegerField()
    proposals = ProposedSchema(many=True)
    unused_roles = Lines()


class GrantsViewSet(ActorViewSet):
    serializer_class = EffectiveGrantSchema
    lookup_field = "slug"

    def _bot(self) -> Bot:
        bot = get_bot(self.actor, self.kwargs["slug"])
        self.actor.require("resources.view")
        return bot

    @extend_schema(responses=EffectiveGrantSchema(many=True))
    @action(detail=True)
    def permissions(self, request: Request, slug: str) -> Response:
        """The bot's effective permissions, each with its source."""
        page: Any = self.paginate_queryset(trying.effective(self.actor, self._bot()))
        return self.get_paginated_response(EffectiveGrantSchema(page, many=True).data)

    @extend_schema(request=AssignedRolesSchema, responses=AssignedRolesSchema)
    @action(detail=True, methods=["get", "put"])
    def roles(self, request: Request, slug: str) -> Response:
        bot = self._bot()
        if request.method == "PUT":
            names = validate(AssignedRolesSchema, self.body)["roles"]
            roles.set_roles(actor=self.actor, bot=bot, names=names)
        return Response({"roles": [role.name for role in roles.of_bot(self.actor, bot)]})

    @extend_schema(request=trying.TrySchema, responses=TriedSchema)
    @action(detail=True, methods=["post"], url_path="try")
    def try_call(self, request: Request, slug: str) -> Response:
        """The Guardian's decision on a call. Nothing runs."""
        decision = trying.try_call(actor=self.actor, bot=self._bot(), data=self.body)
        return Response(TriedSchema(decision).data)

    @extend_schema(request=GrantChangeSchema, responses=ReplayedSchema)
    @action(detail=True, methods=["post"])
    def replay(self, request: Request, slug: str) -> Response:
        """Which recent calls these bindings and roles would decide differently. Nothing is saved."""
        bot, asked = self._bot(), validate(GrantChangeSchema, self.body)

        def change() -> None:
            if "bindings" in asked:
                with at("bindings"):
                    bindings.replace_bindings(actor=self.actor, holder=bot, items=asked["bindings"])
            if "roles" in asked:
                with at("roles"):
                    roles.set_roles(actor=self.actor, bot=bot, names=asked["roles"])

        return Response(ReplayedSchema(replay(actor=self.actor, holder=bot, change=change)).data)

    @extend_schema(parameters=[OpenApiParameter("days", int)], responses=TighteningSchema)
    @action(detail=True, url_path="tighten")
    def tightening(self, request: Request, slug: str) -> Response:
        """The smallest bindings that cover what the bot used."""
        bot, query = self._bot(), {"days": request.query_params.get("days", log.DAYS)}
        days = validate(tighten.TightenSchema, query)["days"]
        return Response(
            TighteningSchema(tighten.propose(actor=self.actor, bot=bot, days=days)).data
        )

    @extend_schema(request=tighten.TightenSchema, responses=Outcome)
    @tightening.mapping.post
    def apply_tightening(self, request: Request, slug: str) -> Response:
        """Apply proposals, by their ids."""
        bot, asked = self._bot(), validate(tighten.TightenSchema, self.body)
        chosen = asked.get("proposals", [])
        count = tighten.apply(actor=self.actor, bot=bot, days=asked["days"], chosen=chosen)
        return Response({"detail": f"Bindings changed: {count}."})


class ChosenRuleSchema(Schema):
    id = s.CharField()


@extend_schema(
    parameters=[OpenApiParameter("task", UUID, "path"), OpenApiParameter("entry", int, "path")]
)
class DenialViewSet(ActorViewSet):
    """`entry` is the id of a `tool.denied` event of the task."""

    serializer_class = ProposedSchema
    lookup_field = "entry"
    lookup_value_regex = "[0-9]{1,18}"

    def _asked(self) -> dict[str, Any]:
        try:
            task_id = UUID(self.kwargs["task"])
        except ValueError:
            raise Http404 from None
        return {"actor": self.actor, "task_id": task_id, "entry_id": int(self.kwargs["entry"])}

    @action(detail=True)
    def rule(self, request: Request, **place: str) -> Response:
        """The narrowest change that would admit the denied call."""
        return self.show(narrowest.propose(**self._asked())[1])

    @extend_schema(request=ChosenRuleSchema, responses=Outcome)
    @rule.mapping.post
    def apply_rule(self, request: Request, **place: str) -> Response:
        narrowest.apply(**self._asked(), chosen=validate(ChosenRuleSchema, self.body)["id"])
        return Response({"detail": "The rule is saved."})


class CallSchema(Schema):
    caller = s.CharField(source="caller.bot.slug")
    callee = s.CharField(source="callee.bot.slug")
    resource = s.CharField(source="binding.resource.name")
    role = s.CharField(source="binding.role.name", allow_null=True)
    scope = s.DictField(source="binding.scope")
    cycle = s.BooleanField()


class CallGraphViewSet(ActorViewSet):
    serializer_class = CallSchema

    def list(self, request: Request) -> Response:
        """Which bot can delegate to which."""
        page: Any = self.paginate_queryset(graph.build(self.actor).edges)
        return self.get_paginated_response(CallSchema(page, many=True).data)
