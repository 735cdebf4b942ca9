import json
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.db.models import OuterRef, Subquery
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from rest_framework.exceptions import APIException

from bots.access import visible_bots
from bots.pages import open_tab, render_tab
from bots.schedules import delivery
from monstrum.core.console import ConsoleRequest, public_url
from monstrum.core.errors import Invalid, describe, flatten
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of
from monstrum.core.schema import validate
from workflows import access, runs, services, shapes, triggers
from workflows.expressions import FILTERS
from workflows.models import Binding, Run, Workflow
from workflows.nodes import TYPES
from workflows.nodes.base import TimedRetriedSchema
from workflows.schemas import UNBOUND, WorkflowBindingSchema, WorkflowSchema

_BINDING = ("workflow", "mode", "command", "audience")


def _canvas(**data: Any) -> dict[str, Any]:
    """What the editor and the run view need to draw each type of node."""
    rare = TimedRetriedSchema().fields
    types = {
        key: {
            "label": kind.label,
            "hint": kind.hint,
            "ports": kind.ports,
            "outputs": [*(kind.outputs({}) or ())],
            "fields": [
                {
                    "name": name,
                    "label": field.label,
                    "help": field.help_text,
                    "rare": name in rare,
                    "placeholder": kind.defaults.get(name, ""),
                    **field.style,
                }
                for name, field in kind.schema().fields.items()
                if "widget" in field.style
            ],
        }
        for key, kind in TYPES.items()
    }
    return {"types": TYPES.values(), "page_data": {"types": types, **data}}


def index(request: ConsoleRequest) -> HttpResponse:
    if not access.may_run(actor := request.actor):
        actor.require("workflows.run")
    latest = access.visible_runs(actor).filter(workflow=OuterRef("pk"))[:1]
    rows = access.visible_workflows(actor).annotate(
        last_status=Subquery(latest.values("status")), last_at=Subquery(latest.values("created_at"))
    )
    return render(request, "workflows/index.html", {"page": page_of(request, rows)})


def create(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    actor.require("workflows.manage")
    form = Form(request, WorkflowSchema(context={"actor": actor}), only=["name", "description"])
    if made := form.submit(
        lambda data: services.save_workflow(actor=actor, workflow=None, data=data)
    ):
        return redirect("workflow-editor", made.name)
    return render(request, "workflows/create.html", {"form": form})


def overview(request: ConsoleRequest, name: str) -> HttpResponse:
    actor = request.actor
    workflow = access.get_workflow(actor, name)
    form = Form(request, (schema := shapes.input_schema(workflow.inputs))())
    if started := form.submit(
        lambda data: runs.start_by_hand(
            actor=actor, workflow=workflow, given=validate(schema, data)
        )
    ):
        return redirect(started)
    rows = (
        access.visible_runs(actor).filter(workflow=workflow).defer("definition", "input", "output")
    )
    context = {
        "workflow": workflow,
        "form": form,
        "page": page_of(request, rows),
        "bindings": workflow.bindings.filter(bot__in=visible_bots(actor)).select_related("bot"),
        "webhook_url": public_url("workflow-hook", workflow.pk),
    }
    return render(request, "workflows/overview.html", context)


def editor(request: ConsoleRequest, name: str) -> HttpResponse:
    actor = request.actor
    workflow = access.get_workflow(actor, name)
    actor.require("workflows.manage")
    context = _canvas(
        workflow={**WorkflowSchema(workflow).data, "version": workflow.version},
        bots=[*visible_bots(actor).values_list("slug", "name")],
        destinations=[*delivery.choices(actor).items()],
        filters=['default("")', *FILTERS],
    )
    return render(request, "workflows/editor.html", {**context, "workflow": workflow})


@require_POST
def set_status(request: ConsoleRequest, name: str) -> HttpResponse:
    workflow = access.get_workflow(request.actor, name)
    data = {"status": request.POST.get("status")}
    workflow = services.save_workflow(actor=request.actor, workflow=workflow, data=data)
    messages.success(request, f"{workflow} is {workflow.status}.")
    return redirect(workflow)


@require_POST
def webhook(request: ConsoleRequest, name: str) -> HttpResponse:
    workflow = access.get_workflow(request.actor, name)
    if "off" in request.POST:
        services.save_workflow(actor=request.actor, workflow=workflow, data={"webhook_secret": ""})
        return redirect(workflow)
    context = {
        "workflow": workflow,
        "secret": services.renew_webhook(actor=request.actor, workflow=workflow),
        "webhook_url": public_url("workflow-hook", workflow.pk),
    }
    response = render(request, "workflows/webhook.html", context)
    response["Cache-Control"] = "no-store"
    return response


@require_POST
def delete(request: ConsoleRequest, name: str) -> HttpResponse:
    workflow = access.get_workflow(request.actor, name)
    services.delete_workflow(actor=request.actor, workflow=workflow)
    messages.success(request, f"{name} is deleted.")
    return redirect("workflows")


def _get_run(request: ConsoleRequest, pk: UUID) -> Run:
    return get_object_or_404(access.visible_runs(request.actor), pk=pk)


def run(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    actor, shown = request.actor, _get_run(request, pk)
    nodes = json.loads(shown.definition)
    if not access.sees_data(actor, shown):
        nodes = [{k: v for k, v in n.items() if k in ("id", "type", "after", "at")} for n in nodes]
    context = _canvas(nodes=nodes, url=reverse("api:workflow-run-detail", args=[pk]))
    parent = access.visible_workflows(actor).filter(pk=shown.workflow_id or 0).first()
    return render(request, "workflows/run.html", {**context, "run": shown, "workflow": parent})


def run_panel(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    """The side of the run view: one node's steps, or else the run's own input and output."""
    actor, shown, node = request.actor, _get_run(request, pk), request.GET.get("node", "")
    page = page_of(request, access.visible_steps(actor, shown, node)) if node else ()
    context = {
        "run": shown,
        "node": node,
        "page": page,
        "steps": runs.with_deliveries(shown, page),
        "asking": access.pending_approvals(actor).filter(run=shown)[:10],
        "sees_data": access.sees_data(actor, shown),
        "steers": access.can_steer(actor, shown),
    }
    return render(request, "workflows/_run_panel.html", context)


@require_POST
def cancel(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    return redirect(runs.cancel(actor=request.actor, run=_get_run(request, pk)))


@require_POST
def retry(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    return redirect(runs.retry(actor=request.actor, run=_get_run(request, pk)))


@require_POST
def decide(request: ConsoleRequest, pk: UUID, step: UUID) -> HttpResponse:
    shown = _get_run(request, pk)
    runs.decide(
        actor=request.actor,
        run=shown,
        step=get_object_or_404(shown.steps, pk=step),
        approve="approve" in request.POST,
        note=request.POST.get("note", ""),
    )
    return redirect(shown)


def bot_tab(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, "bot-workflows")
    bound = {each.workflow_id: each for each in services.bindings_of(actor, bot)}
    listed = [
        workflow
        for workflow in access.visible_workflows(actor).defer("nodes")
        if workflow.status == Workflow.Status.ACTIVE or workflow.pk in bound
    ]
    rows: list[dict[str, Any]] = [
        dict(WorkflowBindingSchema(bound.get(each.pk) or Binding(workflow=each, mode=UNBOUND)).data)
        for each in listed
    ]
    faults: list[tuple[str, str]] = []
    if request.method == "POST":
        posted = zip(*map(request.POST.getlist, _BINDING), strict=False)
        edits = {each[0]: dict(zip(_BINDING, each, strict=True)) for each in posted}
        rows = [edits.get(row["workflow"], row) for row in rows]
        try:
            services.replace_bindings(actor=actor, bot=bot, items=rows)
            messages.success(request, "The bindings are saved.")
            return redirect("bot-workflows", slug)
        except Invalid as error:
            faults = [*flatten(error.detail)]
    for index, (row, workflow) in enumerate(zip(rows, listed, strict=True)):
        errors = [text for place, text in faults if place.startswith(f"[{index}]")]
        row |= {"about": workflow, "errors": errors}
    context = {
        "rows": rows,
        "modes": [(UNBOUND, "Unbound"), *Binding.Mode.choices],
        "editable": all(map(actor.can, ("bots.manage", "workflows.manage"))),
    }
    return render_tab(request, bot, "bot-workflows", "workflows/tab.html", context)


@login_not_required
@csrf_exempt
@require_POST
def receive(request: HttpRequest, pk: int) -> HttpResponse:
    try:
        started = triggers.from_webhook(pk, request.body, request.headers)
    except PermissionDenied as error:
        return JsonResponse({"detail": str(error)}, status=401)
    except APIException as error:
        return JsonResponse({"detail": describe(error)}, status=error.status_code)
    return JsonResponse({"id": started.pk, "status": started.status}, status=202)
