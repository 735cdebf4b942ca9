from pathlib import Path

from tests.support.cast import apply
from tests.workflows.scenes import make_workflow, node, reach, value
from workflows.models import Run, Workflow


def test_run_form_checks_its_inputs_and_the_run_can_be_retried_and_cancelled(owner):
    inputs = [{"name": "count", "type": "number"}, {"name": "hosts", "type": "list"}]
    gate = node("ok", "approval", "sum", message="Go?")
    make_workflow(value("sum", "{{ input.hosts | length + input.count }}"), gate, inputs=inputs)
    refused = owner.client.post("/workflows/flow/", {"count": "many", "hosts": "a"})
    assert b"A valid number is required" in refused.content
    url = owner.client.post("/workflows/flow/", {"count": "2", "hosts": "a\r\nb\r\n"}).url
    run = reach(Run.objects.get(), "waiting")
    assert run.steps.get(node="sum").output == 4
    owner.client.post(f"{url}{run.steps.get(node='ok').pk}/", {"deny": ""})
    assert reach(run).status == "failed"
    assert b"Retry from the failed node" in owner.client.get(url + "panel/").content
    owner.client.post(url + "retry/")
    reach(run, "waiting")
    owner.client.post(url + "cancel/")
    assert reach(run).status == "cancelled"


def test_webhook_secret_is_shown_once_and_a_workflow_can_be_disabled_and_deleted(owner):
    make_workflow(value("a", "x"))
    assert b"whsec_" in owner.client.post("/workflows/flow/webhook/").content
    assert b"whsec_" not in owner.client.get("/workflows/flow/").content
    owner.client.post("/workflows/flow/status/", {"status": "disabled"})
    assert b"Disabled" in owner.client.get("/workflows/").content
    owner.client.post("/workflows/flow/delete/")
    assert not Workflow.objects.exists()


def test_example_in_the_manual_applies(model):
    manual = (Path(__file__).parents[2] / "docs/workflows.md").read_text()
    apply(manual.split("```yaml\n")[1].split("```")[0])
    assert Workflow.objects.get(status="active").bindings.get().command == "deploy"
