"""Runs outlive their process."""

import signal

from bots.history.models import Task
from bots.runtime import runner
from monstrum.core import loop
from tests.support.cast import actions, settled
from tests.support.helpers import eventually
from tests.support.model import Held, call


def test_sigkill_during_a_model_call_a_tool_and_an_approval(
    installation, model_server, tracker_server, sshd, tmp_path
):
    ran, held = tmp_path / "ran", Held("never")

    def answer(body):
        said, last = body["messages"][1]["content"], body["messages"][-1]
        if last["role"] == "tool":
            return " | ".join(m["content"] for m in body["messages"] if m["role"] == "tool")
        if said == "model":
            return "Second try." if held.reached.is_set() else held
        slow = call("ssh_execute", command=f"echo ran >> {ran}; sleep 60")
        return (
            [slow, call("wait", seconds=3)]
            if said == "tool"
            else call("create_issue", project="OPS")
        )

    model_server.default = answer
    bindings = [
        {"resource": "web1", "scope": {"unrestricted": True}},
        {"resource": "tracker", "operations": ["create_issue", "wait"], "ask": ["create_issue"]},
    ]
    installation.sign_up()
    installation.apply(
        {
            "providers": [model_server.provider],
            "resources": [sshd.resource(), tracker_server.resource(read_only_tools=["wait"])],
            "bots": [{"name": "Ops", "monthly_budget_usd": 1, "bindings": bindings}],
        }
    )
    process = installation.up()
    api = installation.api
    ids = {
        text: api("/api/v1/tasks/", {"bot": "ops", "instruction": text})["id"]
        for text in ("approval", "model", "tool")
    }

    def task(name):
        return api(f"/api/v1/tasks/{ids[name]}/")

    eventually(
        lambda: task("approval")["status"] == "waiting" and held.reached.is_set() and ran.exists(),
        60,
    )
    process.send_signal(signal.SIGKILL)
    process.wait()

    installation.up()
    assert ("create_issue", "OPS") not in tracker_server.calls
    (pending,) = api("/api/v1/approvals/?status=pending")["results"]
    api(f"/api/v1/approvals/{pending['id']}/approve/", {})
    eventually(lambda: all(task(name)["status"] == "completed" for name in ids), 90)
    assert task("model")["output"] == "Second try."
    assert task("model")["cost_usd"] > 0.016  # The dead call's reservation, in full.
    assert task("tool")["output"].startswith("Outcome unknown")
    assert task("tool")["output"].endswith("| waited")  # Read-only, so it could run again.
    assert ran.read_text() == "ran\n"
    assert tracker_server.calls.count(("create_issue", "OPS")) == 1
    installation.run("audit", "verify")


def test_stale_owner_cannot_write(owner, model, bot):
    model.script(held := Held("From the stale owner."), "From the new owner.")
    task = owner.submit(bot)
    assert held.reached.wait(20)
    Task.objects.update(lease_until="2000-01-01T00:00Z")
    loop.call(runner.run(task.pk))
    held.release.set()
    eventually(lambda: "model.failed" in actions(task))
    assert settled(task).output == "From the new owner."
    assert [row.neutral.text for row in task.messages.all()] == ["hi", "From the new owner."]


def test_cancel_whose_signal_is_lost_stops_the_run_at_the_next_heartbeat(owner, model, bot):
    model.script(held := Held("never"))
    owner.submit(bot)
    assert held.reached.wait(20)
    Task.objects.update(status="cancelled", finished_at="2027-01-01T00:00Z", lease_until=None)
    assert model.hung_up.wait(30)


def test_many_waiting_runs_hold_no_connection(owner, model, bot):
    model.default = held = Held("Done.")
    sent = [owner.submit(bot) for _ in range(50)]
    eventually(lambda: len(model.requests) == 50, 60)
    assert owner.client.get("/bots/").status_code == 200
    held.release.set()
    assert {settled(task).status for task in sent} == {"completed"}
