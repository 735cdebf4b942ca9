"""What every adapter must do, and then what only one protocol asks for."""

import json

import msgspec
import pytest

from bots.runtime import conversations
from monstrum.core import loop
from monstrum.providers import messages as m
from monstrum.providers.choice import Model
from monstrum.providers.models import Provider
from tests.providers import vendors
from tests.providers.vendors import KEY, Answer
from tests.support.cast import apply, entries, make_bot, settled

ALL = [vendors.ChatCompletions, vendors.Responses, vendors.Anthropic, vendors.Gemini]
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
TOOLS = [m.ToolSpec("search", "Find things.", SCHEMA)]
CALLS = [("search", '{"query":"a","limit":1}'), ("search", '{"query":"b"}')]


def only(*kinds):
    return pytest.mark.parametrize("vendor", kinds, indirect=True, ids=lambda each: each.kind)


every = only(*ALL)


@pytest.fixture
def start():
    started = []

    def one(kind):
        started.append(fake := kind())
        prices = {"input_price": 10, "output_price": 20, "cache_read_price": 1}
        entry = {"name": fake.kind, "kind": fake.kind, "base_url": fake.url, "api_key": KEY}
        apply({"providers": [{**entry, "models": [{"name": fake.model, **prices}]}]})
        return fake

    yield one
    for fake in started:
        fake.app.close()


@pytest.fixture
def vendor(request, start):
    return start(request.param)


def user(text):
    return m.Message("user", [m.Text(text)])


def ask(vendor, *messages, model=None, heard=None, **options):
    async def on_text(text):
        ([] if heard is None else heard).append(text)

    options = {"system": "Be brief.", "tools": TOOLS, "max_output_tokens": 500, **options}
    request = m.Request(messages=list(messages) or [user("hi")], **options)
    chosen = Model(Provider.objects.get(name=vendor.kind), model or vendor.model)
    return loop.call(chosen.stream(request, on_text))


def tool_round(vendor):
    """A question, a reply that reasons and calls twice, and the results, as if read from storage."""
    vendor.script(Answer("Looking.", CALLS, thought="Let me see."))
    reply = ask(vendor).message
    results = [m.Message("tool", [m.ToolResult(c.id, c.name, "found")]) for c in reply.calls]
    stored = msgspec.json.encode([user("hi"), reply, *results], order="sorted")
    return msgspec.json.decode(stored, type=list[m.Message])


def sent(vendor):
    return json.dumps(vendor.requests[-1])


@every
def test_text_streams_without_the_reasoning_and_usage_is_whole(vendor):
    vendor.script(Answer("Héllo 世界", thought="Private."))
    reply = ask(vendor, heard=(heard := []))
    assert ("".join(heard), reply.message.text, reply.finish) == ("Héllo 世界",) * 2 + ("stop",)
    assert reply.usage == m.Usage(1000, 50, cached_tokens=600)
    assert not vendor.refused


@every
def test_parallel_calls_come_back_in_order_with_their_signature(vendor):
    transcript = tool_round(vendor)
    assert [call.arguments["query"] for call in transcript[1].calls] == ["a", "b"]
    assert ask(vendor, *transcript).message.text == "Done."
    assert f"signature-1-of-{vendor.model}" in sent(vendor) and not vendor.refused
    assert sent(vendor).index("query") < sent(vendor).index("limit")


@every
def test_a_longer_transcript_keeps_the_prefix_of_the_shorter(vendor):
    transcript = tool_round(vendor)
    ask(vendor, *transcript, ask(vendor, *transcript).message, user("And then?"))
    plain = json.dumps(vendor.requests).replace(', "cache_control": {"type": "ephemeral"}', "")
    shorter, longer = json.loads(plain)[-2:]
    key = "input" if "input" in longer else "messages"
    assert {**longer, key: longer[key][: len(shorter[key])]} == shorter


@every
def test_a_changed_prefix_or_revoked_tools_do_not_end_the_conversation(vendor):
    transcript = tool_round(vendor)
    ask(vendor, *transcript, system="Be brief. You remember something new.")
    ask(vendor, user("A summary."), *transcript[1:])
    ask(vendor, *transcript, tools=[])
    assert "Find things." not in sent(vendor) and not vendor.refused


@every
def test_a_turn_of_any_other_model_is_accepted_without_its_signature(vendor, start):
    for writer in [vendor, *(start(kind) for kind in ALL if kind.kind != vendor.kind)]:
        transcript = tool_round(writer) * 2  # Also repeats its call ids.
        ask(vendor, *transcript, model=vendor.model.replace("5", "6", 1) + "-5-6")
        assert "signature-" not in sent(vendor) and sent(vendor).count("found") == 4
    assert not vendor.refused


@only(*ALL[1:])
def test_signatures_of_another_account_are_dropped_when_refused(vendor):
    transcript = tool_round(vendor)
    vendor.signed.clear()
    assert ask(vendor, *transcript).message.text == "Done."
    assert len(vendor.refused) == 1


@every
def test_irregular_transcripts_are_accepted(vendor):
    picture = m.Message("user", [m.Text(""), m.Image("image/png", "aGVsbG8=")])
    odd = m.ToolCall("x" * 80, "no such.tool", {})
    ask(
        vendor,
        m.Message("assistant", [m.Text("Welcome.")]),
        *(user("one"), user("two"), picture),
        m.Message("assistant", [m.Text(" "), odd]),
        m.Message("tool", [m.ToolResult(odd.id, odd.name, "", is_error=True)]),
        user("three"),
        m.Message("assistant", [m.Reasoning("cut off"), m.Text("Half")]),
        system="",
        tools=[m.ToolSpec("1password", "Either.", {"anyOf": [SCHEMA]})],
        max_output_tokens=1,
    )
    assert all(word in sent(vendor) for word in ("Welcome.", "one", "two", "aGVsbG8=", "query"))
    assert not vendor.refused


@every
@pytest.mark.parametrize("arguments", ['{"query":"ls', ""])
def test_a_call_cut_off_by_the_limit_is_never_runnable(vendor, arguments):
    vendor.script(Answer(calls=[("search", arguments)], cut=True), Answer(calls=[("search", "")]))
    cut, whole = ask(vendor), ask(vendor)
    assert cut.finish == "length" and "cut off" in cut.message.calls[0].problem
    assert not whole.message.calls[0].problem


@every
def test_failures_say_whether_to_retry_summarise_or_charge(vendor):
    for answer, expected in [
        ((429, "Slow down"), (True, False, False)),
        ((529, "Overloaded"), (True, False, False)),
        ((400, vendor.too_long), (False, True, False)),
        ((400, "Malformed"), (False, False, False)),
        (Answer("Half an answer", breaks="connection"), (True, False, True)),
        (Answer("Half an answer", breaks="overloaded"), (True, False, True)),
    ]:
        vendor.script(answer)
        with pytest.raises(m.ModelError) as caught:
            ask(vendor)
        assert (caught.value.retryable, caught.value.overflow, caught.value.billed) == expected
    assert len(vendor.requests) == 6


@every
def test_models_are_listed_and_a_wrong_key_is_named_but_not_shown(vendor, owner):
    url = f"/api/v1/providers/{vendor.kind}/"
    assert owner.api.get(url + "models/").json() == {"results": [vendor.model]}
    owner.api.patch(url, {"api_key": "sk-wrong-0123456789"})
    said = owner.api.post(url + "test/").json()["detail"]
    assert "rejected the API key" in said and "sk-wrong" not in said


@every
def test_temperature_and_the_output_limit_fit_the_model(vendor):
    ask(vendor, temperature=0.5, max_output_tokens=1_000_000)
    assert ("temperature" in vendor.requests[0]) == isinstance(vendor, vendors.ChatCompletions)
    vendor.script((400, "Unsupported parameter: 'temperature'"))
    ask(vendor, model="gpt-4.1", temperature=1.5)
    assert ["temperature" in body for body in vendor.requests[1:]] == [True, False]
    assert not vendor.refused


@every
def test_a_run_survives_an_approval_and_pays_less_for_cached_tokens(vendor, owner, tracker):
    binding = {"resource": "tracker", "operations": ["search"], "approval": "always"}
    bot = make_bot(bindings=[binding])
    chat = conversations.start(actor=owner.actor, bot=bot, source="chat")
    vendor.script(Answer(calls=[("tracker__search", '{"query":"a"}')], thought="Let me see."))
    task = owner.ask(bot, conversation=chat)
    owner.api.post(f"/api/v1/approvals/{task.approvals.get().pk}/approve/")
    assert settled(task).output == "Done." and "signature-1" in sent(vendor)
    assert entries(task, "model.response")[0]["cost"] == (400 * 10 + 600 * 1 + 50 * 20) * 1000
    assert owner.ask(bot, "More.", conversation=chat).status == "completed"
    assert not vendor.refused


@only(vendors.Anthropic)
def test_anthropic_keeps_thinking_in_order_and_marks_the_cache(vendor):
    ask(vendor, *tool_round(vendor))
    first, second = vendor.requests
    kinds = [block["type"] for block in second["messages"][1]["content"]]
    assert kinds == ["thinking", "redacted_thinking", "text", "tool_use", "tool_use"]
    marked = [second["system"], first["messages"][0], *second["messages"][::2]]
    assert all("cache_control" in json.dumps(each) for each in marked) and not vendor.dropped


@only(vendors.Anthropic, vendors.Gemini)
def test_the_address_may_be_given_as_the_vendors_sdk_takes_it(vendor):
    apply({"providers": [{"name": vendor.kind, "base_url": vendor.app.url + "/"}]})
    assert ask(vendor).message.text == "Done."


@only(vendors.Responses)
def test_openai_gets_the_phase_back_and_no_reasoning_request_for_older_models(vendor):
    transcript = tool_round(vendor)
    ask(vendor, *transcript)
    assert vendor.requests[-1]["input"][2]["phase"] == "commentary"
    ask(vendor, *transcript, model="gpt-4o", max_output_tokens=50_000)
    assert vendor.requests[-1]["max_output_tokens"] == 16_384 and not vendor.refused


@only(vendors.Gemini)
def test_gemini_calls_a_tool_whose_name_starts_with_a_digit(vendor):
    vendor.script(Answer(calls=[("_1password", "{}")]))
    reply = ask(vendor, tools=[m.ToolSpec("1password", "Secrets.", SCHEMA)])
    assert reply.message.calls[0].name == "1password"


@only(vendors.ChatCompletions)
def test_compatible_servers_get_what_their_refusals_ask_for(vendor):
    call = m.ToolCall("1", "search", {})
    vendor.script(
        (400, "Function tools with reasoning_effort are not supported"),
        (400, "Missing `reasoning_content` field in the assistant message"),
        (500, "Conversation roles must alternate user/assistant/user/assistant/..."),
    )
    greeting, calling = (m.Message("assistant", [part]) for part in (m.Text("Hello."), call))
    result = m.Message("tool", [m.ToolResult("1", "search", "found")])
    ask(vendor, greeting, user("one"), user("two"), calling, result)
    body = vendor.requests[-1]
    roles = [message["role"] for message in body["messages"]]
    assert roles == ["system", "user", "assistant", "user", "assistant", "tool"]
    assert (body["messages"][3]["content"], body["reasoning_effort"]) == ("one\n\ntwo", "none")
    assert body["messages"][4]["reasoning_content"] == ""
