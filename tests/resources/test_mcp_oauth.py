import time

import httpx2
import pytest
from mcp.shared.auth import OAuthClientInformationFull
from yarl import URL

from monstrum.audit.models import Entry
from monstrum.inbox.models import Notice
from resources.models import Credential
from resources.types.mcp import tokens
from tests.resources.oauth_server import ProtectedServer
from tests.support.cast import apply, export, make_bot, person
from tests.support.model import call

API = "/api/v1/resources/notes/"


@pytest.fixture
def notes(settings):
    settings.PUBLIC_URL = "http://127.0.0.1:8000"
    server = ProtectedServer()
    apply({"resources": [server.resource("notes", config={"url": server.url, "oauth": True})]})
    yield server
    server.close()


def visit_sign_in(who):
    """The address at which the browser comes back."""
    started = who.api.post(API + "credentials/default/connect/").json()
    return URL(httpx2.get(started["url"], trust_env=False).headers["Location"])


def connect(who):
    who.client.get(visit_sign_in(who).path_qs)
    assert Credential.objects.get().connected


def bound():
    return make_bot(bindings=[{"resource": "notes", "operations": ["whoami"], "approval": "never"}])


def test_sign_in_discovers_tools_and_tokens_stay_secret(owner, model, notes):
    bot = bound()  # As from a manifest, before anyone has signed in.
    assert "not connected" in owner.api.post(API + "test/").json()["detail"]
    connect(owner)
    assert owner.api.get(API).json()["health"]["state"] == "ok"
    model.script(call("whoami"))
    owner.ask(bot)
    assert model.results() == ["you hold [redacted]"]
    seen = repr([[*Entry.objects.values()], [*Credential.objects.values()], export()])
    assert not any(
        token in seen + owner.api.get(API).content.decode() for token in notes.accounts.issued
    )
    assert apply(export()).changes == []
    assert Credential.objects.get().connected


def test_two_refused_calls_share_one_refresh_and_a_dead_grant_shows_reconnect(owner, model, notes):
    connect(owner)
    bot, accounts = bound(), notes.accounts
    model.script(call("whoami"))
    owner.ask(bot)
    accounts.access.clear()
    model.script([call("whoami")] * 2)
    owner.ask(bot)
    assert (model.results(), accounts.refreshes) == (["you hold [redacted]"] * 2, 1)

    accounts.access.clear()
    accounts.refresh.clear()
    model.script([call("whoami")] * 2)
    owner.ask(bot)
    assert all("Reconnect the credential" in text for text in model.results())
    assert accounts.refreshes == 2
    assert owner.api.get(API).json()["health"]["state"] == "reconnect"
    assert Notice.objects.get().title == "Reconnect notes/default"
    connect(owner)
    assert owner.api.get(API).json()["health"]["state"] == "ok"


def test_expired_token_is_refreshed_before_it_is_sent(owner, notes):
    connect(owner)
    credential = Credential.objects.get()
    tokens.write(credential, {**tokens.read(credential), "expires_at": time.time() - 1})
    assert owner.api.post(API + "test/").status_code == 200
    assert notes.accounts.refreshes == 1


def test_client_that_was_registered_by_hand(owner, notes):
    secret = {"client_id": "by-hand", "client_secret": "s3cret with:odd&chars"}
    notes.accounts.clients["by-hand"] = OAuthClientInformationFull(
        **secret,
        scope="notes",
        token_endpoint_auth_method="client_secret_basic",
        redirect_uris=["http://127.0.0.1:8000/oauth/mcp/callback/"],
    )
    owner.api.patch(API + "credentials/default/", {"secret": secret})
    connect(owner)
    assert [*notes.accounts.clients] == ["by-hand"]


def test_only_the_answer_to_this_persons_own_sign_in_counts_and_only_once(owner, outsider, notes):
    back = visit_sign_in(owner)
    person("colleague", "resources.manage").client.get(back.path_qs)
    outsider.client.get(back.path_qs)
    owner.client.get(back.update_query(state=back.query["state"][:-2]).path_qs)
    owner.client.get(back.update_query(iss="https://other.example").path_qs)
    owner.client.get(back.path_qs)
    assert not Credential.objects.get().connected
    assert notes.accounts.issued == []


def test_tokens_do_not_follow_the_resource_to_another_address(owner, notes, tracker_server):
    connect(owner)
    tracker_server.methods.clear()
    moved = owner.api.patch(API, {"config": {"url": tracker_server.url, "oauth": True}})
    assert moved.status_code == 200
    assert (Credential.objects.get().connected, tracker_server.methods) == (False, [])
    said = owner.api.post(API + "credentials/default/connect/").json()["detail"]
    assert "no OAuth metadata" in said


def test_a_server_that_wants_oauth_says_so(owner, notes):
    added = owner.api.post("/api/v1/resources/", notes.resource("plain"))
    assert "turn on Sign in with OAuth" in added.json()["detail"]


def test_client_document_is_public_and_names_itself(client, settings):
    settings.PUBLIC_URL = "https://bots.example"
    document = client.get("/oauth/mcp/client.json").json()
    assert document["client_id"] == "https://bots.example/oauth/mcp/client.json"
    assert document["redirect_uris"] == ["https://bots.example/oauth/mcp/callback/"]
