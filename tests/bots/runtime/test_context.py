"""Plans, summaries and the fallback model."""

import pytest

from bots.history.models import Message
from bots.runtime import compaction, conversations
from monstrum.providers import messages as m
from tests.support.cast import actions, apply, entries, make_bot
from tests.support.model import Status, call

SEARCH = [{"resource": "tracker", "operations": ["search"]}]


def report(*steps):
    return call("update_plan", steps=[{"text": text, "status": status} for text, status in steps])


def test_planning_mode_plans_first_and_keeps_to_its_steps(owner, model, tracker):
    model.script(
        "Here it is:\r\n1. Search\r\n2) Report",
        [call("search", query="a"), report(("Something else", "done"), ("Report", "running"))],
        report(("One step only", "done")),
    )
    task = owner.ask(make_bot(reasoning_mode="planning", bindings=SEARCH))
    assert model.tools(0) == []
    assert "1. Search (pending)" in model.system(1)
    assert task.plan == [
        {"text": "Search", "status": "done"},
        {"text": "Report", "status": "running"},
    ]
    assert "The plan is fixed" in model.results()[-1]
    assert (task.output, task.tokens) == ("Done.", 440)


def test_adaptive_mode_revises_the_plan_after_results(owner, model, tracker):
    model.script(
        "1. Search\n2. Delete",
        [report(("Search", "done"), ("Fix", "running")), call("fix")],
        "1. Ask for help",
    )
    task = owner.ask(make_bot(reasoning_mode="adaptive", bindings=SEARCH))
    assert [[step["text"] for step in e["plan"]] for e in entries(task, "plan.updated")] == [
        ["Search", "Delete"],
        ["Search", "Fix"],
        ["Search", "Ask for help"],
    ]


def test_reactive_mode_spends_nothing_on_plans(owner, model, bot):
    assert owner.ask(bot).plan == []
    assert (len(model.requests), model.tools()) == (1, [])


def summarising(body):
    return "THE GIST" if body["messages"][0]["content"].startswith("Summarise") else "reply " * 100


def test_long_conversation_is_summarised_before_it_overflows(owner, model):
    apply(
        {"providers": [{"name": "local", "models": [{"name": "scripted", "context_window": 3000}]}]}
    )
    bot, model.default = make_bot(), summarising
    conversation = conversations.start(actor=owner.actor, bot=bot, source="chat")
    for number in range(12):
        assert (
            owner.ask(bot, f"question {number} " + "x" * 600, conversation=conversation).status
            == "completed"
        )
    assert max(len(str(request["messages"])) for request in model.requests) < 3000 * 3
    last = str(model.requests[-1]["messages"])
    assert ("THE GIST" in last, "question 0 " in last, "question 11 " in last) == (
        True,
        False,
        True,
    )
    assert conversation.messages.count() == 24


def test_overflow_reported_by_the_provider_is_summarised_mid_task(owner, model, tracker):
    model.script(
        call("search", query="x" * 9000), Status(400, "maximum context length is 4096"), "THE GIST"
    )
    task = owner.ask(make_bot(bindings=SEARCH), "find it")
    assert (task.output, actions(task).count("context.summarised")) == ("Done.", 1)
    (shown,) = model.requests[-1]["messages"][1:]
    assert "THE GIST" in shown["content"]
    assert "find it" in shown["content"]


def test_one_message_that_cannot_fit_fails_with_advice(owner, model, bot):
    model.default = Status(400, "maximum context length is 4096")
    assert "Shorten the message" in owner.ask(bot, "x" * 50_000).error
    assert len(model.requests) == 1


@pytest.mark.parametrize("take", [0, 100, 250, 10_000])
def test_a_call_and_its_results_stay_or_go_together(take):
    calls = [m.ToolCall(name, "tool", {}) for name in "ab"]
    script = [("user", [m.Text("hi")]), ("assistant", calls)]
    script += [("tool", [m.ToolResult(name, "tool", "result")]) for name in "ab"]
    rows = []
    for role, parts in [*script, ("assistant", [m.Text("done")])]:
        rows.append(Message(role=role))
        rows[-1].set_parts(parts)
    cuts = {compaction.cut_point(rows, keep, take) for keep in range(0, 400, 5)}
    assert cuts <= {1, 4, 5}
    assert 1 in cuts


def test_fallback_model_answers_when_the_first_keeps_failing(owner, model):
    model.default = lambda body: "From the spare." if body["model"] == "spare" else Status(503)
    assert owner.ask(make_bot(fallback_model="spare")).output == "From the spare."
    assert [request["model"] for request in model.requests] == ["scripted"] * 4 + ["spare"]
