import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from bots.history.models import Approval, Task
from bots.runtime import approvals, guardian
from bots.schedules.senders import Sender
from bots.tools import RunContext
from resources import grants
from resources.subagents.models import Subagent
from tests.support.cast import apply, export, make_bot
from tests.support.helpers import eventually
from tests.support.model import call

READ = ["code__Read", "code__Glob", "code__Grep"]
REVIEWER = {
    "name": "reviewer",
    "description": "Reviews.",
    "prompt": "Be strict.",
    "tools": ["read"],
}


def agent(name):
    return call("Agent", subagent=name, prompt="Look at it")


def finished(task):
    return eventually(lambda: Task.objects.filter(pk=task.pk).exclude(finished_at=None).first(), 60)


@pytest.fixture
def coder(model, origin):
    return make_bot(bindings=[{"resource": "code", "approval": "never"}])


def test_explorer_shares_the_files_but_cannot_write_or_nest(coder, owner, model):
    model.script(
        call("Write", path="new.txt", content="fresh"),
        agent("explorer"),
        [call("Read", path="new.txt"), call("code__Write", path="x", content=""), agent("general")],
        "It says fresh.",
    )
    task = finished(owner.submit(coder, "A private remark"))
    assert model.tools(2) == READ and "A private remark" not in str(model.requests[2])
    read, *refused = model.results(3)
    assert "fresh" in read and all(each.startswith("Denied") for each in refused)
    assert model.results()[-1] == "It says fresh."
    assert task.tokens == 5 * 110 and task.children.get().tokens == 2 * 110


def test_taint_and_approvals_pass_between_parent_and_subagent(model, origin, owner):
    bot = make_bot(bindings=[{"resource": "code", "operations": ["Read", "Write"]}])
    write = call("Write", path="a", content="x")
    model.script(agent("general"), call("Read", path="README.md"), write, "Wrote.", write)
    task = owner.submit(bot)
    held = eventually(Approval.objects.first, 60)
    assert held.task.parent_id == task.pk and model.tools(1) == ["code__Read", "code__Write"]
    approvals.decide(actor=owner.actor, approval=held, approve=True)
    assert eventually(task.approvals.first, 60).operation == "Write"


def test_a_strangers_subagent_has_only_public_tools(model, origin, owner):
    public = {"resource": "code", "operations": ["Glob"], "audience": "everyone"}
    bot = make_bot(bindings=[{"resource": "code"}])
    owner.ask(bot, stranger=True)
    assert model.tools() == []
    make_bot(bindings=[{"resource": "code"}, public])
    model.script(agent("general"))
    finished(owner.submit(bot, stranger=True))
    assert model.tools(2) == ["code__Glob"]


def test_agent_is_offered_only_with_a_repository_or_a_pick_at_no_cost(platform, owner, model):
    apply({"subagents": [REVIEWER]})
    owner.ask(make_bot("Idle", subagents=["reviewer"]))
    assert model.tools() == []
    bot = make_bot(bindings=[{"resource": "platform"}])
    context = RunContext(owner.workspace.pk, bot)
    with CaptureQueriesContext(connection) as queries:
        assert "Agent" not in grants.offers(context)
    assert len(queries) == 1
    owner.api.post("/api/v1/bots/ops/subagents/", {"subagents": ["reviewer"]})
    assert "reviewer: Reviews." in guardian.resolve(context)["Agent"].tool.description


def test_custom_subagent_has_its_prompt_model_and_tools_until_unpicked(coder, owner, model):
    provider = model.provider
    provider["models"].append({"name": "other", "input_price": 1, "output_price": 2})
    apply({"providers": [provider], "subagents": [{**REVIEWER, "model": "other"}]})
    make_bot(subagents=["reviewer"])

    def unpick(body):
        make_bot(subagents=[])
        return call("Read", path="README.md")

    model.script(agent("reviewer"), unpick)
    finished(owner.submit(coder))
    assert (model.requests[1]["model"], model.tools(1)) == ("other", ["code__Read"])
    assert "Be strict." in model.system(1) and model.results(2)[0].startswith("Denied")


def test_a_subagent_can_delegate_within_the_bots_delegate_scope(model, origin, owner):
    make_bot("Dba", bindings=[{"resource": "code", "operations": ["Read", "Grep"]}])
    apply({"resources": [{"name": "dba", "type": "bot", "config": {"bot": "dba"}}]})
    scope = {"delegate": [{"resource": "code", "operations": ["Grep"]}]}
    bot = make_bot(bindings=[{"resource": "code"}, {"resource": "dba", "scope": scope}])
    model.script(agent("general"), call("bot_delegate", instruction="Go"), "Inner.", "Middle.")
    finished(owner.submit(bot))
    assert model.tools(2) == ["code__Grep"]
    assert (model.results(3), model.results(4)) == (["Inner."], ["Middle."])


def test_subagents_survive_export_and_cloning_and_bad_ones_are_refused(coder, owner):
    assert owner.api.post("/api/v1/subagents/", REVIEWER).data["tools"] == ["Read"]
    for key, value in (("name", "Explorer"), ("name", "REVIEWER"), ("model", "absent")):
        refusal = owner.api.post("/api/v1/subagents/", {**REVIEWER, "name": "x", key: value})
        assert refusal.status_code == 400 and value in str(refusal.data)
    make_bot(subagents=["reviewer"])
    owner.api.post("/api/v1/bots/ops/clone/")
    exported = export()
    assert owner.api.delete("/api/v1/subagents/reviewer/").status_code == 204
    apply(exported)
    assert Subagent.objects.get().bots.count() == 2 and not apply(exported).changes


def test_a_workflow_that_a_subagent_starts_keeps_only_the_senders_limits(owner, model):
    bot, limits = make_bot(), {"delegation": [{"binding": 1}]}
    origin = {**limits, "subagent": {"id": None, "name": "general"}, "checkout": "the parent's"}
    context = RunContext(bot.workspace_id, bot, owner.ask(bot).pk, origin=origin)
    assert Sender.behind(context).origin == limits
