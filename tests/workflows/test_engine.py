from bots.history.models import Approval, Task
from monstrum.audit.models import Entry
from monstrum.inbox.models import Notice
from tests.support.cast import make_bot, person
from tests.support.helpers import eventually
from tests.support.model import Held, Status
from tests.workflows.scenes import (
    ask,
    decide,
    finish,
    let_time_pass,
    make_workflow,
    node,
    reach,
    start,
    statuses,
    value,
)


def said(body):
    return body["messages"][-1]["content"]


def act(who, run, verb):
    return who.api.post(f"/api/v1/workflow-runs/{run.pk}/{verb}/")


def tool(id, name, *after, **settings):
    return node(id, "tool", *after, bot="ops", tool=f"tracker__{name}", **settings)


def test_values_pass_from_bot_to_bot(owner, bot, model):
    make_workflow(
        ask("look", "Look into {{ input.text }}"),
        ask("sum", "Sum: {{ nodes.look.output }}", "look"),
    )
    model.script("Disk full.", "Clean up.")
    run = finish(owner, text="web1")
    assert [*map(said, model.requests)] == ["Look into web1", "Sum: Disk full."]
    shown = owner.api.get(f"/api/v1/workflow-runs/{run.pk}/").data
    assert (shown["status"], shown["output"]) == ("completed", "Clean up.")
    assert Task.objects.first().origin["workflow"]["node"] == "sum"
    assert Entry.objects.filter(action="workflow_step.completed").count() == 2


def test_branches_run_at_once_and_a_join_ignores_the_untaken(owner, bot, model):
    make_workflow(
        node("if", "condition", condition="input.n > 1"),
        node("both", "parallel", "if.true"),
        ask("a", "A", "both"),
        ask("b", "B", "both"),
        ask("c", "C", "if.false"),
        value("d", "{{ nodes.c.output }}", "c"),
        node("join", "join", "a", "b", "d"),
    )
    held = {name: Held(name.lower()) for name in "AB"}
    model.default = lambda body: held[said(body)]
    run = start(owner, n=2)
    assert all(each.reached.wait(30) for each in held.values())
    for each in held.values():
        each.release.set()
    assert reach(run).output == {"a": "a", "b": "b"}
    assert (statuses(run)["c"], statuses(run)["d"]) == ("skipped", "skipped")


def test_structured_answer_is_checked_and_asked_for_again(owner, bot, model):
    answer = [{"name": "level", "type": "number"}]
    make_workflow(
        node("rate", "prompt", bot="ops", prompt="Rate it.", answer=answer),
        value("twice", "{{ nodes.rate.output.level * 2 }}", "rate"),
    )
    model.script('{"level": "high"}', '```json\n{"level": 4}\n```')
    assert finish(owner).output == 8
    assert ("JSON Schema" in model.system(), model.tools()) == (True, [])
    assert "does not fit" in said(model.requests[1])


def test_retries_then_the_error_path(owner, bot, model):
    make_workflow(
        ask("a", "A", retries=2),
        value("fine", "x", "a"),
        value("sorry", "{{ nodes.a.status }}", "a.error"),
    )
    model.default = Status(400)
    run = finish(owner)
    assert (run.status, run.output, len(model.requests)) == ("completed", "failed", 3)
    assert statuses(run)["fine"] == "skipped"


def test_timeout_stops_the_task(owner, bot, model):
    make_workflow(ask("a", "A", timeout_seconds=600))
    model.script(slow := Held("late"))
    run = start(owner)
    assert slow.reached.wait(30)
    let_time_pass(run)
    assert (reach(run).error, Task.objects.get().status) == ("a: The node timed out.", "cancelled")


def test_retry_goes_on_from_the_failed_node_with_its_own_version(owner, bot, model):
    make_workflow(
        ask("a", "A"), ask("b", "B", "a"), ask("slow", "S", "a"), ask("c", "C", "b", "slow")
    )
    answers = {"B": Status(400), "S": (slow := Held("s"))}
    model.default = lambda body: answers.get(said(body), "ok")
    run = start(owner)
    eventually(lambda: statuses(run).get("b") == "failed")
    slow.release.set()
    assert reach(run).error.startswith("b: ")
    make_workflow(value("other", "x"))
    answers.clear()
    assert act(owner, run, "retry").status_code == 202
    assert reach(run).status == "completed"
    assert sorted(map(said, model.requests)) == ["A", "B", "B", "C", "S"]
    assert act(owner, run, "retry").status_code == 409


def test_loop_keeps_order_and_resumes_at_the_failed_item(owner, bot, model):
    make_workflow(
        node("loop", "for_each", items="input.hosts", concurrency=2),
        ask("look", "{{ item }}", "loop.each"),
        value("tag", "{{ index }}:{{ nodes.look.output }}", "look"),
        value("all", "{{ nodes.loop.output | join(' ') }}", "loop"),
    )
    model.default = lambda body: Status(400) if said(body) == "c" else said(body).upper()
    run = finish(owner, hosts=[*"abcde"])
    assert run.error.startswith("look, item 2: ")
    model.default = lambda body: said(body).upper()
    act(owner, run, "retry")
    assert reach(run).output == "0:A 1:B 2:C 3:D 4:E"
    assert sorted(map(said, model.requests)) == [*"abccde"]


def test_loop_limits_and_its_error_path(owner):
    make_workflow(
        node("loop", "for_each", items="input.items"),
        value("half", "{{ 2 / item }}", "loop.each"),
        value("sorry", "{{ nodes.loop.error }}", "loop.error"),
    )
    assert finish(owner, items=[]).output == []
    assert finish(owner, items=[1] * 150).output == [2] * 150
    assert "half failed for item 1" in finish(owner, items=[1, 0, 1]).output
    assert "1,000 items at most" in finish(owner, items=[1] * 1001).output
    assert "not a list" in finish(owner, items="abc").output


def test_wait_holds_nothing_and_a_cancelled_run_stays_cancelled(owner):
    make_workflow(node("nap", "wait", seconds=3600), value("end", "awake", "nap"))
    run, other = reach(start(owner), "waiting"), reach(start(owner), "waiting")
    assert run.lease_until is None
    let_time_pass(run)
    assert reach(run).output == "awake"
    assert act(owner, other, "cancel").data["status"] == "cancelled"
    assert statuses(other) == {"nap": "cancelled"}


def test_approval_is_decided_once_and_only_by_an_approver(owner):
    runner, approver = person("runner", "workflows.run"), person("boss", "approvals.decide")
    make_workflow(
        value("private", "{{ input.text }}"),
        node("ok", "approval", "private", message="Go?"),
        node("tell", "notify", "ok", to="inbox:@runner", message="{{ nodes.ok.output.by }} agreed"),
    )
    run = reach(start(runner, text="hush"), "waiting")
    assert Notice.objects.get().permission == "approvals.decide"
    assert decide(runner, run).status_code == 403
    for url in (
        "/api/v1/workflow-runs/{}/",
        "/api/v1/workflow-runs/{}/steps/",
        "/workflows/+runs/{}/panel/",
    ):
        assert b"hush" not in approver.client.get(url.format(run.pk)).content
    assert b"Go?" in approver.client.get("/approvals/").content
    assert decide(approver, run).status_code == 200
    assert decide(approver, run, "deny").status_code == 409
    assert reach(run).status == "completed"
    assert Notice.objects.get(user=runner.user).title == "boss agreed"

    decide(approver, denied := start(runner, text="x"), "deny", note="Not today.")
    assert reach(denied).error == "ok: boss did not approve. Not today."
    let_time_pass(ignored := start(runner, text="x"))
    assert reach(ignored).error == "ok: Nobody decided in time."
    assert person("nosy", "workflows.run").api.get("/api/v1/workflow-runs/").data["results"] == []


def test_tool_node_passes_the_guardian_and_taint_follows_its_output(owner, model, tracker):
    operations = ["search", "create_issue"]
    make_bot(bindings=[{"resource": "tracker", "operations": operations}])
    make_workflow(
        tool("find", "search", arguments={"query": "{{ input.text }}"}),
        value("title", "{{ nodes.find.output }}", "find"),
        tool("file", "create_issue", "title", arguments={"project": "OPS"}, retries=3),
    )
    run = reach(start(owner, text="a"), "waiting")
    assert tracker.calls == [("search", "a")]
    owner.api.post(f"/api/v1/approvals/{Approval.objects.get().pk}/approve/")
    assert (reach(run).output, model.requests) == ("created OPS-1", [])

    make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])
    denied = finish(owner, text="b")
    assert denied.error.startswith("file: Denied")
    assert denied.steps.get(node="file").tries == 1


def test_rights_are_read_again_at_each_node(owner, bot, model):
    runner = person("runner", "bots.view", "workflows.run")
    make_workflow(node("ok", "approval", message="Go?"), ask("a", "A", "ok"))
    run = reach(start(runner), "waiting")
    runner.user.memberships.get().roles.update(permissions=["workflows.run"])
    decide(owner, run)
    assert (reach(run).error, model.requests) == ("a: runner may not use the bot ops.", [])
    assert runner.api.post("/api/v1/workflows/flow/runs/").status_code == 409


def test_unanswered_approval_is_asked_for_again_but_a_denial_is_final(owner):
    make_workflow(node("ok", "approval", message="Go?", retries=2))
    let_time_pass(run := start(owner))
    eventually(lambda: Notice.objects.filter(title__contains="needs an approval").count() == 2)
    decide(owner, run, "deny")
    assert (reach(run).error, run.steps.get().tries) == ("ok: owner did not approve.", 2)


def test_refused_message_is_tried_again(owner, teammate):
    make_workflow(
        node("tell", "notify", to="inbox:@teammate", message="Hi", retries=1, retry_seconds=600)
    )
    accounts = type(teammate.user).objects.filter(pk=teammate.user.pk)
    accounts.update(is_active=False)
    run = reach(start(owner), "waiting")
    accounts.update(is_active=True)
    let_time_pass(run)
    assert (reach(run).status, run.steps.get().tries) == ("completed", 2)
    assert Notice.objects.get(user=teammate.user).title == "Hi"
