"""Gateways through the API, the manifest and the console."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from bots.registries import dependents, destinations
from gateways import connections
from gateways.models import Gateway
from monstrum.audit.models import Entry
from monstrum.core import loop
from monstrum.core.errors import Invalid, Refused, describe
from monstrum.core.manifest import parse, reference
from tests.gateways.fakes.base import ADA, GROUP
from tests.gateways.fakes.slack import SECRETS
from tests.gateways.scene import EVERY, code_in, gateway, link, quiet, tasks
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, export, make_bot, person
from tests.support.helpers import eventually

API = "/api/v1/bots/ops/gateways/"
PAGES = ["", "+new/", *(f"main/{page}" for page in ("", "people/", "chats/", "log/", "received/"))]


def test_every_kind_survives_export_and_apply_without_showing_a_secret(fake, bot, owner):
    entries = [fake(name).entry(name=name) for name in EVERY]
    entries[1] |= {
        "senders": "Anyone",
        "chats": [{"id": "C1", "title": "#ops", "trusted": True}],
        "people": [{"id": "U1", "name": "Ada"}, {"id": 2, "status": "blocked"}],
    }
    make_bot(gateways=entries)
    exported = export()
    assert apply(exported).changes == []
    shown = (
        exported
        + owner.api.get(API).text
        + "".join(Entry.objects.values_list("payload", flat=True))
    )
    stored = json.dumps([*Gateway.objects.values()], default=str)
    for secret in (value for entry in entries for value in entry["secret"].values()):
        assert secret not in shown + stored

    environment = {
        reference("gateway", "ops", entry["name"], key)[2:-1]: value
        for entry in entries
        for key, value in entry["secret"].items()
    }
    apply({**parse(exported), "workspace": "copy"}, "copy", **environment)
    assert export("copy").replace("workspace: copy", "workspace: default") == exported


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"type": "irc"}, "type: irc is not one of: webhook, slack"),
        ({"secret": {"bot_token": "xoxb-1"}}, "secret.signing_secret: This field is required."),
        ({"secret": {"bot_tokn": "x"}}, "secret.bot_tokn: Unknown key. Did you mean bot_token?"),
        ({"secret": "x"}, "secret: Expected a dictionary"),
        ({"config": {"api_url": "slack"}}, "config.api_url: Enter a full address"),
        ({"chats": [{"id": "a b"}]}, "chats[0].id: An ID has no spaces"),
        ({"type": "telegram", "secret": {"bot_token": "1:a/../b"}}, "A bot token is digits"),
        (
            {"type": "webhook", "config": {}, "secret": {"signing_secret": "short"}},
            "24 random bytes",
        ),
        ({"type": "discord", "secret": {"bot_token": "x"}, "match_email": True}, "does not tell"),
    ],
)
def test_a_bad_setting_is_named(fake, bot, change, message):
    with pytest.raises(Invalid) as refusal:
        make_bot(gateways=[fake("slack-webhook").entry(**change)])
    assert message in describe(refusal.value) and not Gateway.objects.exists()


def test_moving_a_gateway_needs_its_secrets_again_and_drops_its_links(platform, fake, owner):
    link(platform, ADA, owner)
    elsewhere = fake("slack-webhook").settings()
    refusal = owner.api.patch(f"{API}main/", {"config": elsewhere["config"]})
    assert refusal.json()["secret"].keys() == {"bot_token", "signing_secret"}
    assert owner.api.patch(f"{API}main/", {"secret": {"bot_token": "new"}}).status_code == 200
    assert gateway().open_secret()["signing_secret"] == SECRETS["signing_secret"]
    link(platform, ADA, owner)
    assert owner.api.patch(f"{API}main/", elsewhere).status_code == 200
    assert not gateway().people.exclude(user=None).exists()


def test_a_new_secret_drops_the_links_and_the_same_one_keeps_them(platform, owner):
    link(platform, ADA, owner)
    manager = person("manager", "bots.manage")
    same = {**platform.settings(), "senders": "anyone"}
    assert manager.api.patch(f"{API}main/", same).status_code == 200
    form = {"senders": "known", **{f"config.{k}": v for k, v in gateway().config.items()}}
    assert manager.client.post("/bots/ops/channels/main/", form).status_code == 302
    assert gateway().people.filter(user=owner.user).exists()
    changed = manager.api.patch(f"{API}main/", {"secret": {"signing_secret": "mine"}})
    assert changed.status_code == 200 and not gateway().people.exclude(user=None).exists()


def test_a_gateway_whose_channel_is_gone_says_so_and_can_be_deleted(platform, owner):
    Gateway.objects.update(type="irc")
    for page in PAGES:
        assert owner.client.get(f"/bots/ops/channels/{page}").status_code == 200
    shown = owner.api.get(f"{API}main/").json()
    assert (shown["state"], shown["webhook_url"]) == ("failed", None)
    assert "not installed" in shown["error"] and "type: irc" in export()
    assert "not installed" in owner.api.post(f"{API}main/test/").text
    assert "not installed" in owner.api.patch(f"{API}main/", {"senders": "anyone"}).text
    address = "gateway:ops/main/C1"
    destinations["gateway"].send(gateway().workspace_id, address, "Hi", key="k", tainted=False)
    quiet()
    assert "not installed" in gateway().outbox.get(status="failed").error
    assert owner.api.delete(f"{API}main/").status_code == 204


def test_only_this_workspaces_managers_see_a_gateway(platform, owner, teammate, outsider):
    platform.say("private words")
    quiet()
    for page in PAGES:
        assert teammate.client.get(f"/bots/ops/channels/{page}").status_code == 403
        assert outsider.client.get(f"/bots/ops/channels/{page}").status_code == 404
    for path in ("", "main/people/", "main/chats/", "main/deliveries/", "main/messages/"):
        assert len(owner.api.get(API + path).json()["results"]) >= 1
        assert teammate.api.get(API + path).status_code == 403
        assert outsider.api.get(API + path).status_code == 404
    manager = person("manager", "bots.manage")
    assert manager.api.get(f"{API}main/deliveries/").json()["results"][0]["text"] is None
    assert "Done." not in manager.client.get("/bots/ops/channels/main/log/").text


def test_a_member_may_deliver_only_to_their_own_chat(platform, owner, teammate, outsider):
    link(platform, ADA, teammate)
    platform.say("hi")
    platform.say("hi", group=True, mention=True)
    quiet()
    choices = destinations["gateway"].choices
    assert dict(choices(teammate.actor)) == {"gateway:ops/main/D1001": "Slack: Ada (Ops, main)"}
    assert len([*choices(owner.actor)]) == 2 and not [*choices(outsider.actor)]
    with pytest.raises(Refused):
        destinations["gateway"].send(
            outsider.workspace.pk, "gateway:ops/main/D1001", "x", key="k", tainted=False
        )


def test_a_schedule_delivers_to_a_chat_that_the_same_manifest_names(platform, owner):
    check = {"name": "Check", "cron": "0 9 * * *", "instruction": "Check the disks."}
    make_bot(
        schedules=[{**check, "deliver_to": "gateway:ops/main/C1"}],
        gateways=[{"name": "main", "chats": [{"id": "C1"}]}],
    )
    (schedule,) = owner.api.get("/api/v1/schedules/").json()["results"]
    owner.api.post(f"/api/v1/schedules/{schedule['id']}/run/")
    assert "Done." in platform.replies(1)[0] and platform.sent[0].chat == "C1"


def test_a_disabled_gateway_takes_nothing_and_a_clone_or_deletion_leaves_none(platform, owner):
    assert owner.api.patch(f"{API}main/", {"enabled": False}).json()["state"] == "disabled"
    missed = platform.say("hi")
    owner.api.patch(f"{API}main/", {"enabled": True})
    platform.deliver(missed)
    assert not tasks()
    assert owner.api.post("/api/v1/bots/ops/clone/").status_code == 201
    assert Gateway.objects.count() == 1
    assert "gateway main" in next(iter(dependents["gateways"](gateway().bot)))
    assert owner.api.delete(f"{API}main/").status_code == 204
    assert platform.post(*platform.signed(b"{}"))[0] == 404


def test_the_pages_cost_no_more_queries_with_more_rows(platform, owner):
    def queries():
        quiet()
        with CaptureQueriesContext(connection) as seen:
            for page in PAGES:
                assert owner.client.get(f"/bots/ops/channels/{page}").status_code == 200
        return len(seen)

    platform.say("hi")
    queries()
    before = queries()
    make_bot(gateways=[platform.entry(name="second", chats=[{"id": "C1"}])])
    for sender in range(1, 5):
        link(platform, sender, owner)
        platform.say("hi", sender=sender)
    assert queries() == before


def test_setting_up_slack_in_the_browser(fake, bot, owner, teammate, browse):
    slack, page = fake("slack-socket"), browse(owner)
    loop.spawn(connections.supervise())

    def look(name, page=page):
        assert_accessible(page)
        shot(page, f"channels-{name}")

    page.goto("/bots/ops/channels/")
    page.get_by_role("link", name="Add Gateway").click()
    look("choose")
    page.get_by_role("link", name="Slack").click()
    manifest = page.get_by_role("button", name="Copy the manifest").get_attribute("data-copy")
    assert json.loads(manifest)["settings"]["socket_mode_enabled"]
    page.get_by_label("Name", exact=True).fill("main")
    page.get_by_label("API URL").fill(f"{slack.url}/api/")
    page.get_by_label("Bot token").fill(SECRETS["bot_token"])
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("App-level token")).to_have_attribute("aria-invalid", "true")
    look("add")
    page.get_by_label("Bot token").fill(SECRETS["bot_token"])
    page.get_by_label("App-level token").fill(SECRETS["app_token"])
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Connected", exact=True)).to_be_visible()
    page.get_by_role("button", name="Test connection").click()
    expect(page.get_by_text("Connected to Example as @ops.")).to_be_visible()
    assert SECRETS["bot_token"] not in page.content()
    look("edit")

    slack.say("hello", group=True, mention=True)
    slack.replies(1)
    slack.say("hello", sender=7)
    code = code_in(slack.replies(2)[1])
    page.get_by_label("Gateway main").get_by_role("link", name="People").click()
    look("people")
    page.get_by_role("row", name="Ada").get_by_role("button", name="Approve").click()
    expect(page.get_by_role("row", name="Ada")).to_contain_text("Allowed")

    theirs = browse(teammate)
    theirs.goto("/link")
    theirs.get_by_label("Pairing code").fill(f" {code.lower()} ")
    theirs.get_by_role("button", name="Continue").click()
    look("link", theirs)
    theirs.get_by_role("button", name="Link this account").click()
    expect(theirs.get_by_role("button", name="Unlink")).to_be_visible()

    page.get_by_role("link", name="Chats", exact=True).click()
    page.get_by_label("Trust #operations").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("#operations is saved.")).to_be_visible()
    assert gateway().chats.get(external_id=slack.chat(GROUP)).trusted
    look("chats")

    quiet()
    slack.faults = [403]
    slack.say("status?")
    quiet()
    page.get_by_role("link", name="Received").click()
    look("received")
    make_bot(gateways=[fake("webhook-webhook").entry(name="alerts")])
    page.get_by_role("link", name="Channels", exact=True).click()
    expect(page.get_by_role("button", name="Copy webhook URL")).to_be_visible()
    look("index")
    page.get_by_role("link", name="1 failed delivery").click()
    expect(page.get_by_text("Invite the bot to the channel.")).to_be_visible()
    page.get_by_role("link", name="Show all").click()
    look("log")
    page.get_by_role("row", name="Failed").get_by_role("button", name="Resend").click()
    assert slack.replies(5)[4] == "Done."

    page.get_by_role("button", name="Disable").click()
    expect(page.get_by_role("row", name="main")).to_contain_text("Disabled")
    page.get_by_role("row", name="main").get_by_role("button", name="Enable").click()
    expect(page.get_by_role("row", name="main")).to_contain_text("Connected")
    page.get_by_role("row", name="main").get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("main is deleted.")).to_be_visible()
    eventually(lambda: not slack.sockets)
