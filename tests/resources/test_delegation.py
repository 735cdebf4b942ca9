import pytest

from bots.history.models import Approval, Task
from bots.models import Bot
from bots.runtime import runner, tasks
from monstrum.core import loop, work
from monstrum.core.errors import Invalid
from resources.models import Binding
from tests.support.cast import actions, apply, entries, export, make_bot, settled
from tests.support.helpers import eventually
from tests.support.model import Held, call

SHELL = {"resource": "web1", "scope": {"commands": ["echo *", "pwd", "touch *"]}}


def team(delegate, callee=(SHELL,), **binding):
    """Lead, which can delegate to DBA."""
    calling = {"resource": "dba", "scope": {"delegate": delegate}, **binding}
    applied = apply(
        {
            "bots": [
                {"name": "Lead", "bindings": [calling]},
                {"name": "DBA", "bindings": [*callee]},
            ],
            "resources": [{"name": "dba", "type": "bot", "config": {"bot": "dba"}}],
        }
    )
    lead = Bot.objects.get(name="Lead")
    lead.warnings = applied.warnings
    return lead


def only(*commands, **entry):
    return [{"resource": "web1", "scope": {"commands": [*commands]}, **entry}]


def delegate(instruction="look", **more):
    return call("bot_delegate", instruction=instruction, **more)


def run(command):
    return call("ssh_execute", command=command)


def finished(task):
    return loop.call(runner.wait(task, through_waiting=True))


def test_callee_gets_what_both_its_grants_and_the_scope_allow(owner, model, web1):
    lead = team(only("echo *", "id"))
    model.script(delegate(), [run("echo hi"), run("pwd"), run("id")], "It said hi.", "Fine.")
    task = owner.ask(lead)
    allowed, outside_scope, not_its_own = model.results(2)
    assert allowed == "hi\n"
    assert "the delegate scope that Lead set" in outside_scope
    assert "the binding to web1" in not_its_own
    assert (task.output, model.results()) == ("Fine.", ["It said hi."])
    assert "task.waiting" not in actions(task)
    assert actions(task).count("tool.result") == 1
    child = task.children.get()
    assert (child.user, child.source) == (owner.user, "bot")
    assert task.cost == 2 * child.cost > 0
    assert lead.warnings == []
    assert apply(export()).changes == []


@pytest.mark.parametrize(
    ("scope", "tools", "warned"),
    [(None, 0, True), ([{"resource": "dba"}], 0, True), ([{"resource": "web1"}], 1, False)],
)
def test_no_scope_means_no_tools_and_a_warning(owner, model, web1, scope, tools, warned):
    lead = team(scope)
    make_bot("DBA", self_scheduling=True)
    model.script(delegate())
    owner.ask(lead)
    assert len(model.tools(1)) == tools
    assert any("gets no tools" in each for each in lead.warnings) is warned
    assert ("gets no tools" in owner.client.get("/bots/lead/resources/").text) is warned


def test_tab_counts_the_callees_roles_and_says_when_it_is_gone(owner, model, web1):
    team(only("pwd"), callee=())
    apply({"roles": [{"name": "base", "bindings": [SHELL]}, {"name": "heir", "parent": "base"}]})
    assert "gets no tools" in owner.client.get("/bots/lead/resources/").text
    make_bot("DBA", roles=["heir"])
    assert "gets no tools" not in owner.client.get("/bots/lead/resources/").text
    assert owner.api.delete("/api/v1/bots/dba/").status_code == 204
    assert "has been deleted" in owner.client.get("/bots/lead/resources/").text


def test_scope_counts_as_it_is_now(owner, model, web1):
    lead = team("ALL")

    def narrow(body):
        lead.bindings.update(scope={"delegate": only("pwd")})
        return run("echo two")

    def unbind(body):
        lead.bindings.all().delete()
        return call("web1__ssh_execute", command="pwd")

    model.script(delegate(), run("echo one"), narrow, unbind)
    child = owner.ask(lead).children.get()
    assert (len(entries(child, "tool.allowed")), len(entries(child, "tool.denied"))) == (1, 2)


def test_cycles_and_a_sixth_level_are_denied(owner, model):
    def calls(*numbers):
        return [{"resource": f"b{n}", "scope": {"delegate": "all"}} for n in numbers]

    apply(
        {
            "bots": [{"name": f"b{n}", "bindings": calls((n + 1) % 7)} for n in range(7)],
            "resources": [
                {"name": f"b{n}", "type": "bot", "config": {"bot": f"b{n}"}} for n in range(7)
            ],
        }
    )
    model.script(*[delegate()] * 6)
    assert owner.ask(first := Bot.objects.get(name="b0")).status == "completed"
    assert Task.objects.count() == 6
    assert "5 levels deep" in model.results(6)[0]
    make_bot("b1", bindings=calls(0))
    model.script(delegate(), delegate())
    assert "cycle" in entries(owner.ask(first).children.get(), "tool.denied")[0]["reason"]
    edges = owner.api.get("/api/v1/call-graph/").json()["results"]
    assert {(e["caller"], e["callee"]) for e in edges if e["cycle"]} == {("b0", "b1"), ("b1", "b0")}


def test_approval_in_the_callee_holds_the_chain_and_runs_once(owner, model, web1, tmp_path):
    lead = team(only("touch *", ask=["touch *"]))
    model.script(delegate(), run(f"touch {tmp_path}/proof"), "Touched.", "Good.")
    task = owner.ask(lead)
    assert (task.status, [*tmp_path.iterdir()]) == ("waiting", [])
    url = f"/api/v1/approvals/{Approval.objects.get().pk}/approve/"
    assert [owner.api.post(url).status_code for _ in range(2)] == [200, 409]
    assert finished(task).output == "Good."
    assert model.results() == ["Touched."]
    assert actions(task.children.get()).count("tool.allowed") == 1
    assert (tmp_path / "proof").exists()


def test_taint_goes_down_and_comes_back_but_delegating_never_asks(owner, model, tracker):
    lead = team("all", [{"resource": "tracker", "operations": ["search", "create_issue"]}])
    model.script(delegate())
    assert not owner.ask(lead).conversation.tainted
    model.script(delegate(), call("search", query="x"))
    assert owner.ask(lead).conversation.tainted
    model.script(delegate(), call("create_issue", project="OPS"))
    task = owner.ask(lead, tainted=True)
    assert Approval.objects.get().task == task.children.get()


def test_first_senders_audience_and_access_follow(teammate, model, web1):
    lead = team("all", audience="everyone")
    model.script(delegate())
    assert teammate.ask(lead, stranger=True).children.get().audience == "everyone"
    assert model.tools(1) == []
    make_bot("DBA", allowed_permissions=["resources.manage"])
    for stranger in (False, True):
        model.script(delegate())
        task = teammate.ask(lead, stranger=stranger)
        assert "not open to whoever started" in entries(task, "tool.denied")[0]["reason"]


def test_follow_up_continues_the_callees_conversation(owner, model, web1):
    model.script(
        *(delegate("one"), "First."),
        *(delegate("two", follow_up=True), "Second."),
        *(delegate("three"), "Third."),
    )
    owner.ask(lead := team("all"))
    said = [[m["content"] for m in model.requests[n]["messages"][1:]] for n in (3, 5)]
    assert said == [["one", "First.", "two"], ["three"]]
    model.script(delegate("four", follow_up=True))
    owner.ask(lead)
    assert len(model.requests[-2]["messages"]) == 2  # Another conversation has no last exchange.


@pytest.mark.parametrize("ending", ["cancel", "resource timeout", "task timeout"])
def test_callee_stops_when_nobody_waits_for_it(owner, model, web1, ending):
    lead = team("all")
    if ending == "resource timeout":
        apply({"resources": [{"name": "dba", "timeout_seconds": 1}]})
    elif ending == "task timeout":
        lead = make_bot("Lead", timeout_seconds=3)
    model.script(delegate(), held := Held("late"))
    task = owner.submit(lead)
    if ending == "cancel":
        assert held.reached.wait(20)
        tasks.cancel(actor=owner.actor, task=task)
    status = {"cancel": "cancelled", "resource timeout": "completed", "task timeout": "failed"}
    assert settled(task).status == status[ending]
    assert task.children.get().status == "cancelled"


def test_a_restart_makes_no_second_child(owner, model, web1):
    lead = team("all")
    model.script(delegate(), held := Held("Answer."), "Done twice?")
    task = owner.submit(lead, launch="caller")

    async def start():
        return loop.start(runner.run(task.pk))

    running = loop.call(start())
    assert held.reached.wait(20)
    loop.soon(running.cancel)  # As when its process stops.
    eventually(lambda: Task.objects.get(pk=task.pk).lease_until is None)
    work.start("task", str(task.pk))
    eventually(lambda: actions(task).count("tool.allowed") == 2)
    held.release.set()
    assert finished(task).status == "completed"
    assert (task.children.count(), model.results()) == (1, ["Answer."])


def test_references_follow_renames_and_never_pass_to_a_namesake(owner, model, web1):
    lead = team(only("pwd"))
    owner.api.patch("/api/v1/resources/web1/", {"name": "web9"})
    assert lead.bindings.get().scope["delegate"][0]["resource"] == "web9"
    Binding.objects.filter(resource__type="ssh").delete()
    assert "delegate scope of Lead" in owner.api.delete("/api/v1/resources/web9/").json()["detail"]
    make_bot("DBA", slug="data")
    assert owner.api.get("/api/v1/resources/dba/").json()["config"] == {"bot": "data"}
    Bot.objects.filter(name="DBA").delete()
    make_bot("DBA")
    model.script(delegate())
    assert "has been deleted" in entries(owner.ask(lead), "tool.denied")[0]["reason"]
    with pytest.raises(Invalid, match="no bot nobody"):
        apply({"resources": [{"name": "x", "type": "bot", "config": {"bot": "nobody"}}]})


def test_paused_callee_gives_a_clear_result(owner, model, web1):
    lead = team("all")
    make_bot("DBA", status="paused")
    model.script(delegate())
    owner.ask(lead)
    assert "DBA is paused" in model.results()[0]


def test_replay_covers_delegated_calls_and_tighten_keeps_a_restricted_callee(owner, model, web1):
    lead = team(only("echo *", "pwd"))
    dba = make_bot("DBA", allowed_permissions=["resources.manage"])
    model.script(delegate(), [run("echo hi"), run("pwd")], "Done.", "Done.", run("pwd"))
    owner.ask(lead)
    owner.ask(dba)
    change = {"bindings": [{"resource": "dba", "scope": {"delegate": only("echo *")}}]}
    found = owner.api.post("/api/v1/bots/lead/replay/", change).json()
    assert (found["calls"], found["changed"]) == (3, 1)
    assert found["differences"][0]["arguments"] == {"command": "pwd"}
    assert owner.api.get("/api/v1/bots/lead/tighten/").json()["proposals"] == []


def test_retry_of_a_scheduled_task_stays_inside_its_delegate_scope(owner, model, web1):
    model.script(delegate())
    child = finished(owner.submit(team(only("echo *")))).children.get()
    model.script("")
    failed = finished(owner.submit(child.bot, origin=child.origin))
    model.script(run("id"))
    finished(tasks.retry(actor=owner.actor, task=failed))
    assert "the delegate scope that Lead set" in model.results()[0]
