import pytest

from bots.history.models import DailyUsage, Task
from bots.runtime import conversations, tasks
from monstrum.core.errors import Invalid, Refused
from tests.support.cast import actions, make_bot, settled
from tests.support.helpers import eventually
from tests.support.model import Held, call


@pytest.fixture
def searcher(model, tracker):
    bindings = [{"resource": "tracker", "operations": ["search", "wait"], "approval": "never"}]
    return lambda **fields: make_bot(bindings=bindings, **fields)


def test_timeline_holds_every_step_in_order(owner, model, searcher):
    model.script(call("search", query="a"))
    task = owner.ask(searcher())
    assert actions(task) == [
        *("task.created", "model.request", "model.response", "tool.allowed", "tool.result"),
        *("model.request", "model.response", "task.completed"),
    ]
    usage = DailyUsage.objects.get()
    assert (usage.tokens, usage.cost, usage.model_calls, usage.tool_calls) == (220, task.cost, 2, 1)


def test_custom_prompt_replaces_only_the_base_template(owner, model, searcher):
    owner.ask(searcher(description="Watches {disks}."))
    assert "You are an assistant" in model.system()
    owner.ask(searcher(system_prompt="Talk like a pirate."))
    assert "You are an assistant" not in model.system()
    assert all(
        text in model.system()
        for text in ("Talk like a pirate.", "Watches {disks}.", "tracker__search")
    )


def test_run_stops_at_max_iterations_and_keeps_what_it_found(owner, model, searcher):
    model.default = call("search", query="clue")
    task = owner.ask(searcher(max_iterations=2))
    assert (task.status, len(model.requests)) == ("failed", 2)
    assert "Maximum execution rounds reached" in task.output
    assert "found clue" in task.output


def test_same_failing_call_stops_the_run_after_three(owner, model, bot):
    model.default = call("nothing", a=1)
    assert "failed three times" in owner.ask(bot).error
    assert len(model.requests) == 3


def test_timeout_stops_the_stream_and_keeps_the_text(owner, model):
    model.script(Held("never", first="So far so good"))
    task = owner.ask(make_bot(timeout_seconds=2))
    assert "Request timed out" in task.output
    assert "So far so good" in task.output
    assert task.cost > 0
    assert model.hung_up.wait(10)


def test_cancel_stops_the_stream_and_still_counts_its_cost(owner, model, bot):
    model.script(held := Held("never", first="Partial"))
    task = owner.submit(bot)
    assert held.reached.wait(10)
    assert owner.api.post(f"/api/v1/tasks/{task.pk}/cancel/").json()["status"] == "cancelled"
    assert model.hung_up.wait(10)
    eventually(lambda: Task.objects.get().cost > 0)
    assert owner.api.post(f"/api/v1/tasks/{task.pk}/cancel/").status_code == 409


def test_cancel_during_a_tool_leaves_a_conversation_that_works(owner, model, tracker, searcher):
    bot = searcher()
    conversation = conversations.start(actor=owner.actor, bot=bot, source="chat")
    model.script([call("search", query="a"), call("wait", seconds=60), call("wait", seconds=60)])
    task = owner.submit(bot, conversation=conversation)
    eventually(lambda: "tool.result" in actions(task))
    tasks.cancel(actor=owner.actor, task=task)
    assert owner.ask(bot, "and now?", conversation=conversation).status == "completed"
    assert [text[:15] for text in model.results()] == [
        "found a",
        "Outcome unknown",
        "Outcome unknown",
    ]


def test_messages_of_one_conversation_run_in_order(owner, model, bot):
    conversation = conversations.start(actor=owner.actor, bot=bot, source="chat")
    model.script(held := Held("one"), "two", "three")
    sent = [owner.submit(bot, text, conversation=conversation) for text in "abc"]
    held.release.set()
    assert [settled(task).output for task in sent] == ["one", "two", "three"]
    assert [m["content"] for m in model.requests[-1]["messages"][1:]] == [
        "a",
        "one",
        "b",
        "two",
        "c",
    ]


def test_bad_messages_and_paused_bots_are_refused(owner, bot):
    for text in (" ", "x" * 200_001):
        with pytest.raises(Invalid):
            owner.submit(bot, text)
    with pytest.raises(Refused, match="paused"):
        owner.submit(make_bot(status="Paused"))
    assert not Task.objects.exists()


def test_task_that_cannot_start_fails_and_frees_its_conversation(owner, model, bot, monkeypatch):
    conversation = conversations.start(actor=owner.actor, bot=bot, source="chat")
    with monkeypatch.context() as patch:
        patch.setattr("bots.runtime.asking.prepare", lambda run: 1 / 0)
        assert "failed unexpectedly" in owner.ask(bot, "one", conversation=conversation).error
    assert owner.ask(bot, "two", conversation=conversation).status == "completed"
    assert [m["content"] for m in model.requests[0]["messages"][1:]] == ["one", "two"]
