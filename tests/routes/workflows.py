from tests.routes import MANAGER, MEMBER, NOBODY, OURS, PRIVATE, Route
from tests.support.cast import apply
from tests.support.helpers import eventually
from workflows import runs, services
from workflows.models import Workflow


def stage(scene):
    actor, nodes = scene["owner"].actor, [{"id": "ask", "type": "approval", "message": PRIVATE}]
    apply({"workflows": [{"name": f"{OURS}-flow", "status": "active", "nodes": nodes}]})
    workflow = Workflow.objects.get()
    services.renew_webhook(actor=actor, workflow=workflow)
    run = runs.start_by_hand(actor=actor, workflow=workflow, given={"text": PRIVATE})
    step = eventually(run.steps.filter(status="waiting").first)
    scene.update(workflow=workflow.name, workflow_id=workflow.pk, run=run.pk, step=step.pk)


ROUTES = {
    "workflows workflow-new": Route(MANAGER),
    "api:workflow-list": Route(MEMBER, write=MANAGER),
    "api:workflow-run-list": Route(MEMBER),
    "workflow workflow-editor workflow-status workflow-webhook workflow-delete": Route(
        MANAGER, "workflow"
    ),
    "api:workflow-detail api:workflow-runs api:workflow-webhook": Route(MANAGER, "workflow"),
    "workflow-run workflow-run-panel workflow-run-cancel workflow-run-retry": Route(MANAGER, "run"),
    "api:workflow-run-detail api:workflow-run-steps": Route(MANAGER, "run"),
    "api:workflow-run-cancel api:workflow-run-retry": Route(MANAGER, "run"),
    "workflow-decide api:workflow-run-approve api:workflow-run-deny": Route(MANAGER, "run step"),
    "bot-workflows api:bot-workflow-tools": Route(MANAGER, "bot"),
    "api:bot-workflow-list": Route(MEMBER, "bot"),
    "workflow-hook": Route(NOBODY, "workflow_id"),
}
