from typing import Any

from django.db.models import Count
from django.shortcuts import get_object_or_404
from django_filters import CharFilter, FilterSet
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter

from bots.access import get_bot
from monstrum.core.console import public_url
from monstrum.core.schema import Schema, validate
from monstrum.core.viewsets import ActorViewSet, ReadViewSet, ServiceViewSet
from workflows import access, runs, services
from workflows.models import Run, Step, Workflow
from workflows.nodes.tasks import granted_tools
from workflows.schemas import DecisionSchema, WorkflowBindingSchema, WorkflowSchema

# What a node shows when its items differ: the first of these that any item has.
_URGENCY = ["failed", "running", "waiting", "cancelled", "completed", "skipped"]
_STEP = r"steps/(?P<step>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"


class ShownWorkflowSchema(WorkflowSchema):
    version = serializers.IntegerField(
        required=False, help_text="Send it back to be refused if someone else has saved since."
    )
    webhook_url = serializers.SerializerMethodField()

    class Meta(WorkflowSchema.Meta):
        fields = [*WorkflowSchema.Meta.fields, "version", "webhook_url"]

    def get_webhook_url(self, workflow: Workflow) -> str | None:
        return public_url("workflow-hook", workflow.pk) if workflow.webhook_secret else None


class WebhookSchema(Schema):
    webhook_url = serializers.CharField()
    webhook_secret = serializers.CharField()


class NewRunSchema(Schema):
    input = serializers.JSONField(default=dict)


class RunSchema(serializers.ModelSerializer):
    workflow = serializers.CharField(source="name")
    requester = serializers.CharField(source="sender.name")

    class Meta:
        model = Run
        fields = [
            *("id", "workflow", "version", "trigger", "requester", "status"),
            *("input", "output", "error", "created_at", "finished_at"),
        ]

    def to_representation(self, run: Run) -> dict[str, Any]:
        hidden = {"input": None, "output": None, "error": ""}
        shown = super().to_representation(run)
        return shown if access.sees_data(self.context["actor"], run) else shown | hidden


class WholeRunSchema(RunSchema):
    nodes = serializers.SerializerMethodField()

    class Meta(RunSchema.Meta):
        fields = [*RunSchema.Meta.fields, "nodes"]

    def get_nodes(self, run: Run) -> dict[str, Any]:
        """For each node that has begun: its status, the ways that it took, and its steps by status."""
        nodes: dict[str, Any] = {}
        groups = run.steps.order_by().values_list("node", "status", "port").annotate(n=Count("pk"))
        for name, status, port, count in sorted(groups, key=lambda row: _URGENCY.index(row[1])):
            node = nodes.setdefault(name, {"status": status, "ports": [], "steps": {}})
            node["steps"][status] = node["steps"].get(status, 0) + count
            node["ports"] += [port] if port else []
        return nodes


class StepSchema(serializers.ModelSerializer):
    delivery = serializers.ListField(
        child=serializers.CharField(), default=None, help_text="A notify node's state and error."
    )

    class Meta:
        model = Step
        fields = [
            *("id", "node", "type", "item", "status", "port", "tries", "task", "tainted"),
            *("input", "output", "error", "delivery", "wake_at", "started_at", "finished_at"),
        ]


class ToolSchema(Schema):
    name = serializers.CharField()
    description = serializers.CharField()
    schema = serializers.DictField()


class WorkflowViewSet(ServiceViewSet):
    serializer_class = ShownWorkflowSchema
    lookup_field = "name"

    def visible(self) -> Any:
        return access.visible_workflows(self.actor)

    def save(self, instance: Any, data: dict[str, Any]) -> Any:
        own = {key: value for key, value in data.items() if key not in ("version", "webhook_url")}
        return services.save_workflow(
            actor=self.actor, workflow=instance, data=own, based_on=data.get("version")
        )

    def remove(self, instance: Any) -> None:
        services.delete_workflow(actor=self.actor, workflow=instance)

    @extend_schema(request=NewRunSchema, responses={202: RunSchema})
    @action(detail=True, methods=["post"])
    def runs(self, request: Request, name: str) -> Response:
        workflow, given = self.get_object(), validate(NewRunSchema, self.body)["input"]
        run = runs.start_by_hand(actor=self.actor, workflow=workflow, given=given)
        return Response(RunSchema(run, context={"actor": self.actor}).data, 202)

    @extend_schema(request=None, responses=WebhookSchema)
    @action(detail=True, methods=["post"])
    def webhook(self, request: Request, name: str) -> Response:
        """Turn the webhook on with a new secret, which is shown only now."""
        workflow = self.get_object()
        secret = services.renew_webhook(actor=self.actor, workflow=workflow)
        url = public_url("workflow-hook", workflow.pk)
        return Response({"webhook_url": url, "webhook_secret": secret})


class RunFilter(FilterSet):
    workflow = CharFilter("name")

    class Meta:
        model = Run
        fields = ["status", "trigger"]


class RunViewSet(ReadViewSet):
    serializer_class = WholeRunSchema
    filterset_class = RunFilter

    def visible(self) -> Any:
        return access.visible_runs(self.actor)

    def get_serializer_class(self) -> Any:
        return RunSchema if self.action == "list" else WholeRunSchema

    @extend_schema(
        responses=StepSchema(many=True),
        parameters=[OpenApiParameter("node")],
        filters=False,
    )
    @action(detail=True)
    def steps(self, request: Request, pk: str) -> Response:
        run = self.get_object()
        rows = access.visible_steps(self.actor, run, request.query_params.get("node", ""))
        page = runs.with_deliveries(run, self.paginate_queryset(rows) or ())
        return self.get_paginated_response(StepSchema(page, many=True).data)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        return self.show(runs.cancel(actor=self.actor, run=self.get_object()))

    @extend_schema(request=None, responses={202: WholeRunSchema})
    @action(detail=True, methods=["post"])
    def retry(self, request: Request, pk: str) -> Response:
        """Go on from the failed node."""
        return self.show(runs.retry(actor=self.actor, run=self.get_object()), 202)

    @extend_schema(request=DecisionSchema, parameters=[OpenApiParameter("step", str, "path")])
    @action(detail=True, methods=["post"], url_path=f"{_STEP}/approve")
    def approve(self, request: Request, pk: str, step: str) -> Response:
        return self._decide(step, approve=True)

    @extend_schema(request=DecisionSchema, parameters=[OpenApiParameter("step", str, "path")])
    @action(detail=True, methods=["post"], url_path=f"{_STEP}/deny")
    def deny(self, request: Request, pk: str, step: str) -> Response:
        return self._decide(step, approve=False)

    def _decide(self, step_id: str, *, approve: bool) -> Response:
        run = self.get_object()
        step = get_object_or_404(run.steps, pk=step_id)
        values = validate(DecisionSchema, self.body)
        runs.decide(actor=self.actor, run=run, step=step, approve=approve, **values)
        return self.show(run)


class BotWorkflowsViewSet(ActorViewSet):
    """Change them with `workflows` in a PATCH of the bot."""

    serializer_class = WorkflowBindingSchema

    def visible(self) -> Any:
        bindings = services.bindings_of(self.actor, get_bot(self.actor, self.kwargs["slug"]))
        return bindings.filter(workflow__in=access.visible_workflows(self.actor))

    def list(self, request: Request, slug: str) -> Response:
        page = self.paginate_queryset(self.get_queryset())
        return self.get_paginated_response(self.get_serializer(page, many=True).data)

    @extend_schema(responses=ToolSchema(many=True))
    @action(detail=False)
    def tools(self, request: Request, slug: str) -> Response:
        """What a tool node can call as this bot."""
        bot = get_bot(self.actor, slug)
        self.actor.require("resources.bind")
        tools: Any = [*granted_tools(self.actor, bot).values()]
        page: Any = self.paginate_queryset(tools)
        return self.get_paginated_response(ToolSchema(page, many=True).data)


router = SimpleRouter()
router.register("workflows", WorkflowViewSet, "workflow")
router.register("workflow-runs", RunViewSet, "workflow-run")
router.register(r"bots/(?P<slug>[^/]+)/workflows", BotWorkflowsViewSet, "bot-workflow")
