import pytest
from django.test import Client

from bots.chat.embed import services
from bots.chat.embed.consumers import address_of
from bots.chat.models import Embed
from bots.history.models import Conversation, Task
from bots.runtime import conversations
from bots.spend import caps
from bots.tools import RunContext
from monstrum.core import limits, manifest
from tests.support.cast import apply, export, make_bot
from tests.support.helpers import eventually
from tests.support.model import Held, Status, call

API = "/api/v1/bots/ops/embed/"
BINDINGS = [
    {"resource": "tracker", "operations": ["search"], "audience": "everyone"},
    {"resource": "private", "operations": ["create_issue"]},
]


@pytest.fixture
def visit(connect):
    return lambda **headers: connect(f"/ws/embed/{Embed.objects.get().key}/", **headers)


@pytest.fixture
def bound(model, tracker):
    apply({"resources": [tracker.resource("private")]})
    return make_bot(bindings=BINDINGS)


def test_it_is_off_until_switched_on_and_off_again_at_once(owner, teammate, bot, model, visit):
    assert owner.api.get(API).data["enabled"] is False
    assert teammate.api.patch(API, {"enabled": True}).status_code == 403
    owner.api.patch(API, {"origins": ["example.org"]})
    page = f"/embed/{Embed.objects.get().key}/"
    assert [Client().get(page + x).status_code for x in ("", "widget.js")] == [404, 404]
    with pytest.raises(PermissionError):
        visit()

    assert owner.api.patch(API, {"enabled": True}).data["url"].endswith(page)
    response = Client().get(page)
    assert response["Content-Security-Policy"].endswith("frame-ancestors https://example.org")
    assert not response.cookies and "X-Frame-Options" not in response
    with pytest.raises(PermissionError):
        visit(Origin="https://example.org")
    model.script(Held("never", first="The "))
    (socket := visit()).tell("send", text="hi")
    socket.until("delta")
    owner.api.patch(API, {"enabled": False})
    assert socket.until("closed")["code"] == 4403

    owner.api.patch(API, {"enabled": True})
    assert not owner.api.post(f"{API}new-address/").data["url"].endswith(page)
    assert Client().get(page).status_code == 404


def test_visitor_gets_only_public_tools_and_sees_no_details(owner, bound, model, tracker, visit):
    exposed = owner.api.patch(API, {"enabled": True}).data["tools"]
    assert [(t["resource"], t["operation"]) for t in exposed] == [("tracker", "search")]
    socket = visit()
    calls = [call("search", query="payroll"), call("private__create_issue")]
    model.script(calls, "Here you are.", Status(400, "INTERNAL"))
    assert "Here you are." in socket.ask("hi")["html"]
    assert "could not be answered" in socket.ask("more", status="failed")["html"]
    assert model.tools(0) == ["tracker__search"] and tracker.calls == [("search", "payroll")]
    socket.tell("open", conversation=socket.conversation)
    socket.until("page")
    for detail in ("payroll", "tracker", "private", "INTERNAL", "href", "tokens"):
        assert detail not in socket.everything
    assert "not understood" in socket.refused("decide", approve=True)
    make_bot(status="paused")
    assert socket.refused("send", text="x") == "This chat is not available at the moment."
    assert {(t.audience, t.source, t.user_id) for t in Task.objects.all()} == {
        ("everyone", "embed", None)
    }


def test_visitor_who_reconnects_does_not_see_the_plan_being_written(model, visit):
    make_bot(embed={"enabled": True}, reasoning_mode="planning")
    model.script(held := Held("it", first="1. Query the payroll about "), "Hello.")
    (first := visit()).tell("send", text="hi")
    handle = first.until("accepted")["conversation"]
    eventually(held.reached.is_set)
    (second := visit()).tell("open", conversation=handle)
    second.until("page")
    held.release.set()
    for socket in (first, second):
        socket.until("turn", status="completed")
        assert "payroll" not in socket.everything


def test_visitors_are_kept_apart(owner, model, visit, chat, settings):
    bot = make_bot(embed={"enabled": True})
    first, second, member = visit(), visit(), chat(owner, bot)
    first.ask("my secret")
    member.ask("a member's secret")
    signature = first.conversation.partition(":")[2]
    for guess in (first.conversation[:36], f"{member.conversation}:{signature}"):
        second.tell("open", conversation=guess)
        second.until("missing")
    second.ask("hello")
    assert "secret" not in str(model.requests[-1]) + second.everything
    origins = Task.objects.filter(source="embed").values_list("origin", flat=True)
    assert len({origin["embed"]["visitor"] for origin in origins}) == 2

    (back := visit()).tell("open", conversation=first.conversation)
    back.until("page", "my secret")
    settings.IDLE_SECONDS = 0
    conversations.end_idle()
    back.tell("open", conversation=first.conversation)
    back.until("missing")


def test_rate_limits_hold_across_sockets(model, visit, monkeypatch):
    monkeypatch.setattr(limits, "time", type("Still", (), {"time": lambda: 4e9}))
    make_bot(embed={"enabled": True, "messages_per_minute": 2})
    assert "4,000 characters" in visit().refused("send", text="x" * 4001)
    visit().ask("one")
    visit().ask("two")
    assert "Wait a minute" in visit().refused("send", text="three")
    make_bot(embed={"messages_per_minute": 100, "messages_per_hour": 2})
    assert "very busy" in visit().refused("send", text="four")
    assert len(model.requests) == Conversation.objects.count() == 2


def test_daily_cap_stops_visitors_but_not_members(owner, model, visit):
    bot = make_bot(embed={"enabled": True})
    visit().ask("one")
    make_bot(embed={"daily_cap_usd": 0.00012})
    (socket := visit()).ask("two", status="failed")
    assert len(model.requests) == 1 and "daily cap" not in socket.everything
    task = Task.objects.first()
    assert "daily cap of the embedded chat" in task.error
    assert owner.ask(bot).status == "completed"


def test_exposure_and_the_cap_follow_delegation(owner, bound, model, visit):
    apply({"resources": [{"name": "ops", "type": "bot", "config": {"bot": "ops"}}]})

    def exposed(delegate):
        binding = {"resource": "ops", "audience": "everyone", "scope": {"delegate": delegate}}
        make_bot("Front", bindings=[binding], embed={"enabled": True})
        tools = owner.api.get("/api/v1/bots/front/embed/").data["tools"]
        return [(tool["bot"], tool["operation"]) for tool in tools]

    assert exposed([]) == [("front", "bot_delegate")]
    assert exposed("all") == [("front", "bot_delegate"), ("ops", "search")]
    assert b"Ops, through Front" in owner.client.get("/bots/front/embed/").content
    model.script(call("bot_delegate", instruction="look"))
    visit().ask("hi")
    assert model.tools(1) == ["tracker__search"]
    task = Task.objects.get(parent=None)
    (cap,) = services.caps(RunContext(task.workspace_id, task.bot, origin=task.origin))
    assert caps.spent(cap) == task.cost == 3 * 120_000


@pytest.mark.parametrize("mode", ["auto", "command"])
def test_exposure_follows_workflows(owner, bound, mode):
    make_bot("Direct", bindings=[{**BINDINGS[0], "operations": ["search", "create_issue"]}])
    search = {"tool": "tracker__search", "arguments": {"query": "x"}}
    nodes = [
        {"id": "ask", "type": "bot", "bot": "ops", "instruction": "Look"},
        {"id": "find", "type": "tool", "bot": "direct", **search},
    ]
    apply({"workflows": [{"name": "triage", "status": "active", "nodes": nodes}]})

    def exposed(audience):
        binding = {"workflow": "triage", "mode": mode, "command": "triage", "audience": audience}
        make_bot("Front", workflows=[binding])
        tools = owner.api.get("/api/v1/bots/front/embed/").data["tools"]
        return [(tool["bot"], tool["operation"]) for tool in tools]

    assert exposed("members") == []
    assert exposed("everyone") == [("front", "triage"), ("direct", "search"), ("ops", "search")]
    assert b"Ops, through Front and triage" in owner.client.get("/bots/front/embed/").content


def test_preview_has_a_visitors_rights_while_it_is_off(owner, teammate, bound, model, connect):
    path = f"/ws/{owner.workspace.pk}/bots/ops/chat/preview/"
    connect(path, owner).ask("hi")
    assert model.tools() == ["tracker__search"] and Task.objects.get().user is None
    with pytest.raises(PermissionError):
        connect(path, teammate)


def test_origins_are_cleaned_or_refused(owner, bot):
    given = [
        " HTTPS://Example.org/ ",
        "example.org:443",
        "https://*.bücher.example",
        "http://localhost:3000",
    ]
    assert owner.api.patch(API, {"origins": given}).data["origins"] == [
        "https://example.org",
        "https://*.xn--bcher-kva.example",
        "http://localhost:3000",
    ]
    for bad in ("*", "a.org; script-src *", "a.org b.org", "https://a.org/page", "ftp://a.org"):
        assert owner.api.patch(API, {"origins": [bad]}).status_code == 400, bad


def test_settings_survive_export_and_are_not_cloned(owner, model):
    given = {
        "enabled": True,
        "origins": ["https://example.org"],
        "messages_per_minute": 3,
        "messages_per_hour": 40,
        "daily_cap_usd": None,
    }
    make_bot(embed=given)
    document = manifest.parse(export())
    assert not apply(document).changes
    Embed.objects.all().delete()
    apply(document)
    assert given.items() <= owner.api.get(API).data.items()
    clone = owner.api.post("/api/v1/bots/ops/clone/", {}).data
    assert owner.api.get(f"/api/v1/bots/{clone['slug']}/embed/").data["enabled"] is False


def test_address_is_the_proxys_word_only_when_a_proxy_is_trusted(settings):
    def address(peer, forwarded):
        return address_of(
            {"path": "/", "client": [peer, 1], "headers": [(b"x-forwarded-for", forwarded)]}
        )

    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 0
    assert address("192.0.2.1", b"198.51.100.1") == "192.0.2.1"
    assert address("2001:db8::1", b"") == address("2001:db8::2", b"") == "2001:db8::/64"
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = 1
    assert address("127.0.0.1", b"198.51.100.1, 192.0.2.7") == "192.0.2.7"
