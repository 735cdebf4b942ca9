"""Stream shapes that real OpenAI-compatible servers send, through a whole run."""

import json

import pytest

from tests.support.cast import entries, make_bot
from tests.support.model import Chunks, Status, delta

SEARCH = "tracker__search"


@pytest.fixture
def bot(model, tracker):
    return make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])


def fragment(arguments, name=None, **fields):
    return delta(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


def replayed(model):
    return next(m for m in model.requests[-1]["messages"] if m["role"] == "assistant")


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_without_a_usable_index_are_told_apart_by_id(owner, model, bot, tracker, index):
    first, second = (fragment('{"query":', SEARCH, id=name, **index) for name in "12")
    model.script(
        Chunks(
            [
                first,
                fragment('"a"}', **index),
                second,
                fragment('"b"}', **index),
                delta("tool_calls"),
            ]
        )
    )
    owner.ask(bot)
    assert model.results() == ["found a", "found b"]


def test_call_without_an_id_gets_one_for_call_and_result(owner, model, bot):
    model.script(Chunks([fragment('{"query":"a"}', SEARCH, index=0), delta("tool_calls")]))
    owner.ask(bot)
    assert (
        replayed(model)["tool_calls"][0]["id"]
        == model.requests[-1]["messages"][-1]["tool_call_id"]
        != ""
    )


def test_usage_is_recorded_and_priced(owner, model, bot):
    task = owner.ask(bot)
    assert (task.tokens, float(task.cost_usd)) == (110, 0.00012)


def test_missing_usage_is_a_marked_estimate(owner, model, bot):
    model.script(Chunks([delta(content="Hello"), delta("stop")]))
    task = owner.ask(bot)
    assert entries(task, "model.response")[0]["usage"]["estimated"]
    assert task.cost > 0


def test_calls_run_despite_finish_stop_and_opaque_fields_are_replayed(owner, model, bot):
    signed = {"google": {"thought_signature": "abc"}}
    calls = [
        fragment('{"query":"a"}', SEARCH, id="1"),
        delta(tool_calls=[{"extra_content": signed}]),
    ]
    model.script(Chunks([delta(reasoning_content="Let me see."), *calls, delta("stop")]))
    task = owner.ask(bot)
    assert model.results() == ["found a"]
    assert replayed(model)["tool_calls"][0]["extra_content"] == signed
    assert replayed(model)["reasoning_content"] == "Let me see."
    assert task.output == "Done."


@pytest.mark.parametrize(
    "arguments", ['{"query":"ls', "[1]", '{"query":"a\\u0000"}', "[" * 100_000], ids=len
)
def test_unusable_arguments_are_not_run_and_later_requests_stay_valid(
    owner, model, bot, tracker, arguments
):
    model.script(Chunks([fragment(arguments, SEARCH, id="1"), delta("length")]))
    assert owner.ask(bot).status == "completed"
    assert tracker.calls == []
    assert model.results()[0].startswith("Denied: The arguments")
    assert json.loads(replayed(model)["tool_calls"][0]["function"]["arguments"]) == {}


def test_overload_and_a_cut_stream_are_retried(owner, model, bot):
    model.script(
        Status(429), Status(529), Chunks([delta(content="Half an ")], done=False), "Half an answer."
    )
    task = owner.ask(bot)
    assert task.output == "Half an answer."
    assert [failure["cost"] > 0 for failure in entries(task, "model.failed")] == [
        False,
        False,
        True,
    ]


def test_server_that_wants_the_new_limit_name_gets_it(owner, model, bot):
    model.script(
        Status(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    )
    assert owner.ask(bot).status == "completed"
    assert model.requests[-1]["max_completion_tokens"] == 8192


def test_unstorable_characters_are_stored_cleanly(owner, model, bot):
    model.script(Chunks([delta(content="a\x00b\ud800c"), delta("stop")]))
    task = owner.ask(bot, "x\x00y\udc00")
    assert (task.instruction, task.output) == ("x\ufffdy\ufffd", "a\ufffdb\ufffdc")
