from tests.support.helpers import eventually
from tests.support.model import Held
from tests.workflows.scenes import ask, node


def test_killed_server_repeats_no_finished_step(installation, model_server, tracker_server):
    nodes = [
        node("file", "tool", bot="ops", tool="tracker__create_issue", arguments={"project": "OPS"}),
        ask("first", "First", "file"),
        ask("second", "Second", "first"),
        node("nap", "wait", "first", seconds=2),
        node("join", "join", "second", "nap"),
    ]
    bot = {"name": "Ops", "bindings": [{"resource": "tracker", "operations": ["create_issue"]}]}
    installation.sign_up()
    installation.apply(
        {
            "providers": [model_server.provider],
            "resources": [tracker_server.resource()],
            "bots": [bot],
            "workflows": [{"name": "flow", "status": "active", "nodes": nodes}],
        }
    )
    model_server.script("one", cut := Held("never"), "two")
    process = installation.up()
    run = installation.api("/api/v1/workflows/flow/runs/", {"input": {}})
    assert cut.reached.wait(90)
    process.kill()
    process.wait()

    installation.up()
    url = f"/api/v1/workflow-runs/{run['id']}/"
    eventually(lambda: installation.api(url)["finished_at"], 90)
    assert installation.api(url)["output"] == {"second": "two", "nap": None}
    asked = [request["messages"][-1]["content"] for request in model_server.requests]
    assert (asked, tracker_server.calls) == (
        ["First", "Second", "Second"],
        [("create_issue", "OPS")],
    )
