"""`/mcp/{bot}`, with the official SDK and the official conformance suite as clients."""

import asyncio
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from aiohttp import web
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from bots.history.models import Task
from monstrum.core import loop, outbound
from resources.models import Resource
from tests.support.cast import actions, apply, make_bot, settled
from tests.support.helpers import WebApp, eventually, program
from tests.support.model import Held, call

ERAS = ["legacy", "auto"]


@pytest.fixture
def talk(server, teammate):
    token = teammate.token

    def run(work, mode="auto"):
        async def session():
            async with (
                httpx2.AsyncClient(
                    headers={"Authorization": f"Bearer {token}"}, timeout=90
                ) as http,
                Client(
                    streamable_http_client(f"{server}/mcp/ops", http_client=http), mode=mode
                ) as client,
            ):
                return await work(client)

        return loop.call(session())

    return run


def use(name, **arguments):
    return lambda client: client.call_tool(name, arguments)


def bound(*operations, **binding):
    return make_bot(bindings=[{"resource": "tracker", "operations": [*operations], **binding}])


def text(result):
    return result.content[0].text


@pytest.mark.parametrize("mode", ERAS)
def test_client_gets_the_granted_tools_behind_the_guardian(talk, model, tracker, mode):
    bound("search", scope={"arguments": {"search": {"query": {"maxLength": 4}}}})

    async def everything(client):
        calls = [("tracker__search", "disk"), ("tracker__search", "payroll"), ("create_issue", "")]
        results = [await client.call_tool(name, {"query": query}) for name, query in calls]
        return client.protocol_version, (await client.list_tools()).tools, results

    version, tools, (found, pinned, unticked) = talk(everything, mode)
    assert version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
    assert [tool.name for tool in tools] == ["ask", "tracker__search"]
    assert tools[1].annotations.read_only_hint and "query" in tools[1].input_schema["properties"]
    assert (text(found), found.is_error) == ("found disk", False)
    assert pinned.is_error and "breaks its rule" in text(pinned)
    assert unticked.is_error and "not been granted" in text(unticked)
    assert tracker.calls == [("search", "disk")] and model.requests == []
    task = Task.objects.get(pk=found.meta["monstrum/task"]["id"])
    assert (task.source, task.requester) == ("mcp", "teammate")
    assert {"tool.allowed", "tool.result"} <= set(actions(task))
    assert "tool.denied" in actions(Task.objects.get(pk=pinned.meta["monstrum/task"]["id"]))


def test_direct_call_is_tainted_and_runs_once_after_approval(talk, owner, model, tracker):
    bound("create_issue")
    held = talk(use("tracker__create_issue", project="OPS"))
    task = Task.objects.get()
    assert held.is_error and text(held).startswith("Approval is pending")
    assert f"/{task.pk}/" in text(held) and tracker.calls == []
    owner.api.post(f"/api/v1/approvals/{task.approvals.get().pk}/approve/")
    assert settled(task).output == "created OPS-1"
    assert tracker.calls == [("create_issue", "OPS")]


def test_ask_is_an_ordinary_task(talk, model, tracker):
    bound("search")
    model.script(call("search", query="disk"), "One issue is open.")
    assert text(talk(use("ask", instruction="Any disk issues?"))) == "One issue is open."
    assert "one argument" in text(talk(use("ask", question="?")))
    make_bot(status="paused")
    assert "takes no tasks" in text(talk(use("ask", instruction="hi")))


def test_ask_is_no_way_round_the_approval_of_a_direct_call(talk, model, tracker):
    bound("create_issue")
    model.script(call("create_issue", project="OPS"))
    held = talk(use("ask", instruction="Open an issue."))
    assert held.is_error and text(held).startswith("Approval is pending")
    assert tracker.calls == []


def test_call_that_waits_for_another_bot_gives_its_answer(talk, model):
    resource = {"name": "dba", "type": "bot", "config": {"bot": "dba"}}
    apply({"resources": [resource], "bots": [{"name": "DBA"}]})
    make_bot(bindings=[{"resource": "dba", "scope": {"delegate": "all"}}])
    model.script("The replica is fine.")
    assert "The replica is fine." in text(talk(use("dba__bot_delegate", instruction="Check it.")))


@pytest.mark.parametrize("mode", ERAS)
def test_listing_holds_any_valid_schema(talk, model, mode):
    parameters = [{"name": "any", "in": "query", "schema": True}]
    paths = {"/x": {"get": {"operationId": "x", "parameters": parameters}}}
    document = json.dumps({"openapi": "3.1.0", "paths": paths})
    config = {"base_url": model.url, "document": document}
    apply({"resources": [{"name": "tracker", "type": "http", "config": config}]})
    bound("x")
    assert [*talk(lambda c: c.list_tools(), mode).tools[1].input_schema["properties"]] == ["any"]


@pytest.mark.parametrize("mode", ERAS)
def test_client_that_goes_away_cancels_its_task(talk, model, bot, mode):
    model.script(held := Held("Too late."))

    async def give_up(client):
        asking = asyncio.create_task(client.call_tool("ask", {"instruction": "hi"}))
        await asyncio.to_thread(held.reached.wait, 60)
        asking.cancel()

    talk(give_up, mode)
    eventually(lambda: Task.objects.get().status == "cancelled")


def test_who_may_connect(server, bot, teammate, outsider):
    def status(token, slug="ops", method="POST", **headers):
        headers |= {
            "Authorization": f"Bearer {token}",
            "Accept": "application/json, text/event-stream",
        }
        body = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return httpx2.request(
            method, f"{server}/mcp/{slug}", json=body, headers=headers, timeout=60
        ).status_code

    assert status(teammate.token) == status(teammate.token, "ops/", Origin=server) == 200
    assert status("wrong") == status("wrong", "absent") == 401
    assert status(outsider.token) == status(teammate.token, "absent") == 404
    assert status(teammate.token, Origin="http://other.test") == 403
    assert status(teammate.token, Origin="null") == 403
    assert status(teammate.token, method="GET") == 405


SCENARIOS = [
    "server-initialize",
    "ping",
    "tools-list",
    "tools-call-simple-text",
    "tools-call-error",
    "tools-call-with-progress",
    "json-schema-2020-12",
    "dns-rebinding-protection",
]


def test_conformance_scenarios_pass(server, teammate, model, tracker_server, tmp_path):
    suite, token, ran = program("conformance"), teammate.token, set()

    @tracker_server.server.tool()
    def test_simple_text() -> str:
        ran.add("text")
        return "Some text."

    @tracker_server.server.tool()
    def test_error_handling() -> str:
        ran.add("error")
        raise ValueError

    @tracker_server.server.tool()
    async def test_tool_with_progress() -> str:
        ran.add("progress")
        await asyncio.sleep(7)
        return "Done."

    tracker_server.server.tool("json_schema_2020_12_tool")(lambda: "")
    tracker_server.server._tool_manager.get_tool("json_schema_2020_12_tool").parameters = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"type": "object", "properties": {"city": True}}},
        "properties": {"address": {"$ref": "#/$defs/address"}},
        "additionalProperties": False,
    }
    apply({"resources": [tracker_server.resource()]})
    bound(*(tool["name"] for tool in Resource.objects.get().discovered), approval="never")

    async def add_token(request):
        """The suite has no option for a token, and looks for one tool under its bare name."""
        headers = {**request.headers, "Authorization": f"Bearer {token}"}
        async with outbound.session(outbound.TYPED_BY_ADMINISTRATOR).request(
            request.method, f"{server}/mcp/ops", headers=headers, data=await request.read()
        ) as reply:
            kind = {"Content-Type": reply.headers.get("Content-Type", "text/plain")}
            response = web.StreamResponse(status=reply.status, headers=kind)
            await response.prepare(request)
            async for line in reply.content:
                await response.write(line.replace(b"tracker__json_schema", b"json_schema"))
            return response

    def run(scenario):
        command = [suite, "server", "--url", f"{front.url}/mcp", "--scenario", scenario]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=150)

    routes = web.Application()
    routes.router.add_route("*", "/mcp", add_token)
    front = WebApp(routes)
    with ThreadPoolExecutor(3) as pool:
        results = [*pool.map(run, SCENARIOS)]
    front.close()
    for done in results:
        assert done.returncode == 0 and " 0 failed" in done.stdout, done.stdout + done.stderr
    assert ran == {"text", "error", "progress"}
