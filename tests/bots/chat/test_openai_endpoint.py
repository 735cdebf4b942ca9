import urllib.error
import urllib.request

import openai
import pytest

from bots.history.models import Task
from tests.support.cast import make_bot
from tests.support.helpers import eventually
from tests.support.model import Chunks, Held, Status, call, delta
from tests.workflows.scenes import make_workflow, node, value

HI = [{"role": "user", "content": "hi"}]


@pytest.fixture
def client(server, owner):
    with openai.OpenAI(
        base_url=f"{server}/v1", api_key=owner.token, _strict_response_validation=True
    ) as made:
        yield made


def streamed(client, **options):
    chunks = list(client.chat.completions.create(model="ops", messages=HI, stream=True, **options))
    return "".join(c.choices[0].delta.content or "" for c in chunks if c.choices), chunks


def test_official_client_gets_an_answer_with_tools_run_on_the_server(client, model, tracker):
    make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])
    model.script(call("search", query="a"), "It is found.")
    history = [
        {"role": "system", "content": "Be brief."},
        *HI,
        {"role": "assistant", "content": "yes?"},
    ]
    reply = client.chat.completions.create(model="ops", messages=[*history, *HI])
    assert (reply.choices[0].message.content, reply.usage.total_tokens) == ("It is found.", 220)
    assert "Be brief." in model.system()
    assert [m["content"] for m in model.requests[0]["messages"][1:]] == ["hi", "yes?", "hi"]
    assert Task.objects.get().source == "openai"
    assert [each.id for each in client.models.list()] == ["ops"]


def test_official_client_streams(client, model, bot):
    model.script("One two three.")
    text, chunks = streamed(client, stream_options={"include_usage": True})
    assert (text, chunks[-2].choices[0].finish_reason, chunks[-1].usage.completion_tokens) == (
        "One two three.",
        "stop",
        10,
    )


def test_held_call_answers_that_approval_is_pending(client, model, tracker):
    binding = {"resource": "tracker", "operations": ["search"], "approval": "always"}
    make_bot(bindings=[binding])
    model.script(call("search", query="a"))
    text = streamed(client)[0]
    assert text.startswith("Approval is pending")
    assert (str(Task.objects.get().pk) in text, tracker.calls) == (True, [])


def test_answer_that_needs_a_workflow_arrives_whole(client, model, monkeypatch):
    def start(body):
        function = {
            "name": next(n for n in model.tools() if "_flow_" in n),
            "arguments": '{"text": "go"}',
        }
        calls = [{"function": function}]
        return Chunks([delta(content="On it."), delta(tool_calls=calls), delta("stop")])

    make_workflow(value("say", "Deployed."))
    make_bot(workflows=[{"workflow": "flow", "mode": "auto"}])
    model.script(start, "It is out.")
    assert streamed(client)[0] == "On it.\n\nIt is out."
    assert model.results() == ["Deployed."]

    monkeypatch.setattr("bots.chat.openai.PATIENCE_SECONDS", 0)
    make_workflow(node("ok", "approval", message="Go?"))
    model.script(start)
    assert "waiting for work that it started" in streamed(client)[0]


def test_retried_stream_shows_no_text_twice(client, model, bot):
    cuts = [Chunks([delta(content=text), 0.2], done=False) for text in ("One two ", "One ")]
    model.script(*cuts, "One two three.")
    assert streamed(client)[0] == "One two three."


def test_errors_have_openai_shape_and_are_not_retried(client, server, model, bot):
    with pytest.raises(openai.NotFoundError, match="no bot"):
        client.chat.completions.create(model="nobody", messages=HI)
    with pytest.raises(openai.BadRequestError):
        client.chat.completions.create(model="ops", messages=[])
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    model.script(Status(401))
    with pytest.raises(openai.InternalServerError, match="rejected the API key"):
        streamed(client)
    assert Task.objects.count() == 1


def test_client_that_hangs_up_cancels_the_task(client, model, bot):
    model.script(Held("never", first="Start"))
    with client.chat.completions.create(model="ops", messages=HI, stream=True) as stream:
        next(stream)
    eventually(lambda: Task.objects.get().status == "cancelled")


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/api/v1/tasks/"])
def test_oversized_body_is_refused(server, path):
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.urlopen(urllib.request.Request(server + path, b"x" * (2 * 2**20 + 1)))
