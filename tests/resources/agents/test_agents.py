"""The Agents page and API, and the socket with a scripted peer."""

import asyncio
import json
import re

import aiohttp
import pytest
from playwright.sync_api import expect

from monstrum.audit.models import Entry
from monstrum.core import live, loop, outbound
from resources.agents.models import Agent
from resources.models import Resource
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, export, make_bot, person, settled
from tests.support.helpers import eventually

PING = {"name": "ping", "description": "Ping.", "schema": {"type": "object"}}


class Peer:
    def __init__(self, server, key):
        async def dial():
            http = outbound.session(outbound.TYPED_BY_ADMINISTRATOR)
            return await http.ws_connect(
                f"{server}/ws/agent/", headers={"Authorization": f"Bearer {key}"}
            )

        self.link = loop.call(dial())

    def send(self, **frame):
        loop.call(self.link.send_json(frame))

    def receive(self):
        """A frame, or the code with which the socket was closed."""
        data = loop.call(asyncio.wait_for(self.link.receive(), 45)).data
        return json.loads(data) if isinstance(data, str) else data

    def register(self, *sources):
        sources = sources or [{"name": "net", "tools": [PING]}]
        self.send(type="register", hostname="desk", version="0.1.0", sources=[*sources])
        return self.receive()


@pytest.fixture
def dial(server):
    peers = []
    yield lambda key: peers.append(Peer(server, key)) or peers[-1]
    for peer in peers:
        loop.call(peer.link.close())
    eventually(lambda: not Agent.objects.exclude(connection=None).exists())


def create(who, name="office"):
    return who.api.post("/api/v1/agents/", {"name": name}).json()["key"]


def bound(**more):
    return make_bot(bindings=[{"resource": "office-net", "operations": ["ping"]}], **more)


def test_key_is_shown_once_and_only_managers_of_the_workspace_act(owner, teammate, outsider, dial):
    key, viewer = create(owner), person("viewer", "resources.view")
    assert "key" not in viewer.api.get("/api/v1/agents/office/").json()
    assert key not in f"{[*Agent.objects.values()]} {[*Entry.objects.values()]} {export()}"
    for who, status in ((viewer, 403), (teammate, 403), (outsider, 404)):
        for action in ("key", "revoke"):
            assert who.api.post(f"/api/v1/agents/office/{action}/").status_code == status
        assert who.api.delete("/api/v1/agents/office/").status_code == status
    assert owner.api.post("/api/v1/agents/", {"name": "OFFICE"}).status_code == 400
    assert owner.api.patch("/api/v1/agents/office/", {"name": "other"}).status_code == 400
    for wrong in ("", owner.token):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            dial(wrong)
    peer = dial(key)
    dial(owner.api.post("/api/v1/agents/office/key/").json()["key"])
    assert peer.receive() == 4401


def test_revocation_closes_the_socket_even_if_its_event_is_lost(owner, dial, settings, monkeypatch):
    settings.LEASE_SECONDS = 0.3
    peer = dial(create(owner))
    monkeypatch.setattr(live, "publish", lambda topic, event: None)
    owner.api.post("/api/v1/agents/office/revoke/")
    assert peer.receive() == 4401


def test_agent_cannot_take_a_resources_name_or_answer_for_another(owner, outsider, model, dial):
    apply(
        {
            "resources": [
                {"name": "office-db", "type": "agent", "config": {"agent": "x", "source": "y"}}
            ]
        }
    )
    ours, theirs = dial(create(owner)), dial(create(outsider))
    notes = ours.register({"name": "net", "tools": [PING]}, {"name": "db"})["notes"]
    assert "the resource office-db-2" in notes[1]
    theirs.register()
    task = owner.submit(bound(), call=("office-net__ping", {}))
    asked = ours.receive()
    theirs.send(type="result", id=asked["id"], text="forged")
    theirs.register()
    ours.send(type="result", id=asked["id"], text="pong")
    assert settled(task).output == "pong"
    theirs.send(type="register", sources="all")
    assert theirs.receive() == 4400


def test_call_that_times_out_is_cancelled_on_the_agent(owner, model, dial):
    (peer := dial(create(owner))).register()
    apply({"resources": [{"name": "office-net", "timeout_seconds": 2}]})
    task = owner.submit(bound(), call=("office-net__ping", {}))
    asked = peer.receive()
    assert peer.receive() == {"type": "cancel", "id": asked["id"]}
    assert "outcome is unknown" in settled(task).error


def test_export_sets_up_another_workspace_before_its_agent_connects(owner, outsider, model, dial):
    dial(create(owner)).register()
    bound()
    assert apply(export()).changes == []
    applied = apply(export(), "elsewhere")
    assert any("has no key" in warning for warning in applied.warnings)
    dial(outsider.api.post("/api/v1/agents/office/key/").json()["key"]).register()
    outsider.ask(make_bot(workspace="elsewhere"))
    assert model.tools() == ["office-net__ping"]
    assert owner.api.delete("/api/v1/agents/office/").status_code == 409
    make_bot(bindings=[])
    assert owner.api.delete("/api/v1/agents/office/").status_code == 204
    assert not Resource.objects.filter(workspace=owner.workspace).exists()


def test_agent_is_added_watched_and_revoked_in_the_console(owner, browse, dial):
    page = browse(owner)
    page.goto("/agents/")
    page.get_by_role("link", name="Add an Agent").click()
    page.get_by_label("Name").fill("office")
    page.get_by_label("Description").fill("The build server in the back room")
    page.get_by_role("button", name="Create").click()
    expect(page.locator("#key")).to_have_text(re.compile("^msa_"))
    key = page.locator("#key").inner_text()
    shot(page, "agent-key")
    assert_accessible(page)
    page.get_by_role("link", name="Go to Agents").click()
    expect(page.get_by_text("Offline")).to_be_visible()
    peer = dial(key)
    peer.register(
        {"name": "net", "tools": [PING]}, {"name": "git", "problem": "<b>No such file</b>"}
    )
    expect(page.get_by_text("git: <b>No such file</b>")).to_be_visible()
    expect(page.get_by_text("Online")).to_be_visible()
    shot(page, "agents")
    assert_accessible(page)
    page.get_by_role("link", name="office", exact=True).click()
    shot(page, "agent")
    assert_accessible(page)
    page.get_by_role("button", name="Revoke key").click()
    page.locator("#confirm [value=yes]").click()
    expect(page.get_by_text("No key")).to_be_visible()
    assert peer.receive() == 4401
    page.get_by_role("link", name="office-net").click()
    expect(page.get_by_text("is offline").first).to_be_visible()
    shot(page, "agent-resource")
