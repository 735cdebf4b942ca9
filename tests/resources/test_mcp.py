import re

import pytest
from aiohttp import web

from bots.tools import Denied, alias
from monstrum.core.errors import Invalid
from resources.models import Resource
from resources.scopes.arguments import Arguments
from resources.scopes.base import Proposal
from tests.support.cast import actions, apply, make_bot
from tests.support.helpers import WebApp, free_port
from tests.support.mcp import API_KEY
from tests.support.model import call


def bound(*operations, **binding):
    return make_bot(bindings=[{"resource": "tracker", "operations": list(operations), **binding}])


def test_only_ticked_tools_exist(owner, model, tracker):
    model.script([call("search", query="disk"), call("tracker__create_issue", project="OPS")])
    owner.ask(bound("search"))
    assert model.tools() == ["tracker__search"]
    assert tracker.calls == [("search", "disk")]
    owner.ask(bound())
    assert model.tools() == []


def test_parallel_calls_run_at_once_on_one_session(owner, model, tracker):
    tracker.methods.clear()
    model.script([call("wait", seconds=1)] * 3, call("search", query="x"))
    owner.ask(bound("wait", "search"))
    assert [name for name, _ in tracker.calls[:3]] == ["wait"] * 3
    assert tracker.methods.count("server/discover") == 1


def test_argument_rules_hold_also_when_the_argument_is_left_out(owner, model, tracker):
    pins = {"arguments": {"create_issue": {"project": {"enum": ["OPS"]}}}}
    model.script(
        [
            call("create_issue", project="HR"),
            call("create_issue"),
            call("create_issue", project="OPS"),
        ]
    )
    owner.ask(bound("create_issue", scope=pins))
    assert tracker.calls == [("create_issue", "OPS")]


@pytest.mark.parametrize(
    ("pin", "good", "bad"),
    [
        ({"maximum": 50}, 50, [None, "1000"]),
        ({"pattern": "^OPS"}, "OPS", [None, ["HR"]]),
        ({"items": {"maxLength": 3}}, ["OPS"], ["HR", [["HR"]]]),
        ({"anyOf": [{"pattern": "^OPS"}, {"const": 1}]}, 1, [None, 2]),
        ({"type": ["number", "null"], "maximum": 50}, None, ["1000"]),
    ],
)
def test_argument_rule_is_not_passed_by_a_value_of_another_type(pin, good, bad):
    rules = Arguments().compile({"arguments": {"tool": {"x": pin}}}, [])
    assert Arguments().check(rules, Proposal(None, None, "tool", {"x": good}))
    for value in bad:
        with pytest.raises(Denied, match="breaks its rule"):
            Arguments().check(rules, Proposal(None, None, "tool", {"x": value}))


def test_argument_rule_is_not_passed_in_another_letter_case(owner, model, tracker):
    pins = {"arguments": {"create_issue": {"project": {"enum": ["OPS"]}}}}
    model.script(call("create_issue", project="OPS", Project="HR"))
    owner.ask(bound("create_issue", scope=pins))
    assert "cannot be given as Project" in model.results()[0] and tracker.calls == []


@pytest.mark.parametrize(
    ("trusted", "approval", "ran"),
    [
        (False, "when_tainted", 2),
        (True, "when_tainted", 3),
        (False, "never", 3),
        (True, "always", 0),
    ],
)
def test_taint_and_approval_decide_what_runs_unasked(owner, model, tracker, trusted, approval, ran):
    apply({"resources": [{"name": "tracker", "trusted": trusted}]})
    model.script(
        call("search", query="a"), call("search", query="b"), call("create_issue", project="OPS")
    )
    task = owner.ask(bound("search", "create_issue", approval=approval))
    assert len(tracker.calls) == ran
    assert ("tool.held" in actions(task)) is (ran < 3)


def test_strangers_get_only_what_is_granted_to_everyone(owner, model, tracker):
    bindings = [
        {"resource": "tracker", "operations": ["search"], "audience": "everyone"},
        {"resource": "tracker", "operations": ["create_issue"], "approval": "never"},
    ]
    model.script(call("tracker__create_issue", project="OPS"))
    owner.ask(make_bot(bindings=bindings), stranger=True)
    assert model.tools() == ["tracker__search"]
    assert tracker.calls == []


def test_result_that_repeats_the_key_is_scrubbed(owner, model, tracker):
    tracker.server.tool(name="leak")(lambda: f"my key is {API_KEY}")
    apply({"resources": [{"name": "tracker"}]})
    model.script(call("leak"), "Done.", call("leak"))
    owner.ask(bot := bound("leak"))
    assert model.tools() == []  # New tools are hidden until reviewed.
    owner.api.post("/api/v1/resources/tracker/review/", {"tools": ["leak"]})
    owner.ask(bot)
    assert model.results() == ["my key is [redacted]"]


def test_wrong_key_and_unreachable_server_name_the_cause(tracker_server):
    wrong = tracker_server.resource(credentials=[{"name": "key", "secret": {"api_key": "wrong"}}])
    with pytest.raises(Invalid, match="rejected the credential"):
        apply({"resources": [wrong]})
    with pytest.raises(Invalid, match="refused the connection"):
        apply(
            {
                "resources": [
                    tracker_server.resource(config={"url": f"http://127.0.0.1:{free_port()}/mcp"})
                ]
            }
        )
    assert not Resource.objects.exists()


def test_awkward_names_get_distinct_stable_aliases():
    names = ["a.b", "a_b", "查询", "查找", "x" * 69 + "a", "x" * 69 + "b"]
    aliases = [alias(resource, name) for name in names for resource in ("tracker", "a b", "a_b")]
    assert len(set(aliases)) == len(aliases)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", each) for each in aliases)
    assert "create_issue" in alias("my tracker", "create_issue")


def test_older_server_is_paged_and_only_broken_tools_are_disabled(owner, model):
    tree = {"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}}
    fetched = []

    async def serve(request):
        if request.path != "/mcp":
            fetched.append(request.path)
        if request.method != "POST":
            return web.Response(status=405)
        body = await request.json()
        if body["method"] == "server/discover":
            return web.Response(status=400)
        if "id" not in body:
            return web.Response(status=202)
        remote = {"type": "object", "properties": {"a": {"$ref": f"{app.url}/schema"}}}
        pages = {
            None: {"tools": [{"name": "a.b", "inputSchema": tree}], "nextCursor": ""},
            "": {"tools": [{"name": "remote", "inputSchema": remote}]},
        }
        result = {
            "initialize": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "old", "version": "1"},
            },
            "tools/list": pages[body.get("params", {}).get("cursor")],
            "tools/call": {
                "content": [{"type": "text", "text": f"ran {body.get('params', {}).get('name')}"}]
            },
        }[body["method"]]
        return web.json_response({"jsonrpc": "2.0", "id": body["id"], "result": result})

    routes = web.Application()
    routes.router.add_route("*", "/{any}", serve)
    app = WebApp(routes)
    apply({"resources": [{"name": "tracker", "type": "mcp", "config": {"url": f"{app.url}/mcp"}}]})
    model.script(call(alias("tracker", "a.b"), next={"next": None}))
    owner.ask(bound("a.b", "remote"))
    app.close()
    assert [tool["function"]["parameters"] for tool in model.requests[0]["tools"]] == [tree]
    assert model.results() == ["ran a.b"]
    assert fetched == []
