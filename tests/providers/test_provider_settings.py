from monstrum.audit.models import Entry
from monstrum.providers.models import Provider
from tests.support.cast import apply, make_bot
from tests.support.helpers import free_port
from tests.support.model import Status

KEY = "sk-very-secret-0123456789"


def test_no_provider_names_the_next_step_and_keeps_the_message(owner):
    task = owner.ask(make_bot(), "my question")
    assert task.status == "failed"
    assert "No LLM provider configured" in task.error
    assert task.messages.get().neutral.text == "my question"


def test_wrong_key_names_the_cause_and_is_never_shown(owner, model):
    apply({"providers": [{"name": "local", "api_key": KEY}]})
    model.default = Status(401, f"Incorrect API key: {KEY}")
    task = owner.ask(make_bot())
    tested = owner.api.post("/api/v1/providers/local/test/")
    assert model.keys[0] == f"Bearer {KEY}"
    assert "rejected the API key" in task.error
    assert tested.status_code == 409
    pages = [tested, owner.api.get("/api/v1/providers/"), owner.client.get("/providers/local/")]
    stored = [*Entry.objects.values(), *Provider.objects.values()]
    assert KEY not in repr([task.error, stored, [page.content for page in pages]])


def test_unreachable_provider_names_the_cause(owner):
    apply(
        {
            "providers": [
                {
                    "name": "x",
                    "base_url": f"http://127.0.0.1:{free_port()}/v1",
                    "models": [{"name": "m"}],
                }
            ]
        }
    )
    assert "refused the connection" in owner.ask(make_bot()).error


def test_changing_the_address_needs_the_key_again(owner, model):
    apply({"providers": [{"name": "local", "api_key": KEY}]})
    moved = {"base_url": "http://127.0.0.1:9/v1"}
    assert "api_key" in owner.api.patch("/api/v1/providers/local/", moved).json()
    assert (
        owner.api.patch("/api/v1/providers/local/", {**moved, "api_key": "new key"}).status_code
        == 200
    )


def test_there_is_always_one_default(owner, model):
    owner.api.post("/api/v1/providers/", {**model.provider, "name": "second", "default": True})
    assert [p.name for p in Provider.objects.filter(default=True)] == ["second"]
    owner.api.delete("/api/v1/providers/second/")
    assert Provider.objects.get().default
    assert owner.api.get("/api/v1/providers/local/models/").json() == {
        "results": ["scripted", "other"]
    }
