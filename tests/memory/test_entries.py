"""What people can do with entries, through the API, the manifest and the console."""

import json
import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from bots import registries
from memory import overview
from memory.models import Memory, Revision
from monstrum.audit.models import Entry
from monstrum.core import yamlfile
from monstrum.core.errors import Invalid, describe
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, export, make_bot, person

URL = "/api/v1/bots/ops/memories/"


def listed(who, query=""):
    return sorted(each["content"] for each in who.api.get(URL + query).json()["results"])


def test_an_entry_is_made_found_changed_deleted_and_brought_back(owner, bot):
    made = owner.api.post(URL, {"content": " Ärger über Deploys. ", "category": "RULE"}).json()
    assert made | {"category": "rule", "importance": 5, "source": "user", "scope": "global"} == made
    owner.api.post(URL, {"content": "数据库在上海。"})
    assert listed(owner, "?q=ÄRGER") == listed(owner, "?category=rule") == ["Ärger über Deploys."]
    assert listed(owner, "?q=上海") == ["数据库在上海。"]
    assert listed(owner, "?q=%00") == listed(owner, "?scope=person") == listed(owner, "?q=_") == []
    one = f"{URL}{made['id']}/"
    assert owner.api.patch(one, {"importance": 9}).json()["category"] == "rule"
    assert owner.api.delete(one).status_code == 204
    assert listed(owner, "?state=deleted") == ["Ärger über Deploys."] and len(listed(owner)) == 1
    assert owner.api.post(one + "undo/").json()["importance"] == 9
    assert owner.api.post(one + "undo/", {"version": 1}).json()["importance"] == 5
    history = [each["action"] for each in owner.api.get(one + "history/").json()["results"]]
    assert history == ["restored", "restored", "deleted", "updated", "created"]
    log = Entry.objects.filter(action__startswith="memory.")
    assert log.count() == 6 and not any("Deploys" in e.payload + e.target for e in log)


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"content": " "}, "content"),
        ({"content": "x" * 2001}, "content"),
        ({"content": "a\x00"}, "content"),
        ({"content": "x", "importance": 11}, "importance"),
        ({"content": "x", "scope": "resource"}, "target"),
        ({"content": "x", "scope": "resource", "target": "nothing"}, "target"),
        ({"content": "x", "target": "owner"}, "target"),
    ],
)
def test_bad_input_names_its_field(owner, bot, data, field):
    answer = owner.api.post(URL, data)
    assert (answer.status_code, [*answer.json()]) == (400, [field])


def test_people_see_and_change_only_what_is_theirs(owner, teammate, outsider, bot, add):
    manager = person("manager", "bots.manage")
    shared = add(bot, "Shared.")
    secret = add(bot, "About the owner.", scope="person", target="owner")
    mine = teammate.api.post(URL, {"content": "About me."}).json()
    assert (mine["scope"], mine["target"]) == ("person", "teammate")
    assert (listed(teammate), listed(manager)) == (["About me."], ["Shared."])
    assert outsider.api.get(URL).status_code == 404
    for who, hidden in ((teammate, shared), (teammate, secret), (manager, secret)):
        assert who.api.delete(f"{URL}{hidden.pk}/").status_code == 404
        assert who.client.get(f"/bots/ops/memory/{hidden.pk}/").status_code == 404
    for change in ({"scope": "global"}, {"audience": "everyone"}, {"target": "owner"}):
        assert teammate.api.patch(f"{URL}{mine['id']}/", change).status_code in (400, 403)
        assert teammate.api.post(URL, {"content": "x", **change}).status_code in (400, 403)
    planted = {"content": "x", "scope": "person", "target": "+visitor/v1"}
    assert manager.api.post(URL, planted).status_code == 403
    assert teammate.api.patch(URL + "settings/", {"allowance_tokens": 500}).status_code == 403
    assert teammate.api.post(URL + "clear/", {"only_mine": False}).status_code == 403
    assert teammate.api.post(URL + "clear/", {"only_mine": True}).status_code == 200
    assert listed(owner) == ["About the owner.", "Shared."]
    assert overview.dependents(bot) == ["2 memory entries are erased."]
    assert manager.api.post(URL + "clear/", {"only_mine": False}).status_code == 200
    assert not Memory.objects.exists() and not Revision.objects.exists()


def test_promoting_shares_the_entry_but_not_its_private_past(
    owner, teammate, model, learner, teach
):
    teach(teammate, learner, ["Is ill, so standup moved to ten."])
    one = f"{URL}{Memory.objects.get().pk}/"
    promoted = owner.api.patch(one, {"content": "Standup is at ten.", "scope": "global"}).json()
    assert promoted["source"] == "user"
    manager = person("manager", "bots.manage")
    assert "ill" not in manager.api.get(one + "history/").content.decode()
    assert manager.api.post(one + "undo/").status_code == 409
    teach(manager, learner, {})
    assert "Standup is at ten." in model.system(-2)


def test_the_manifest_round_trips_and_holds_nothing_private(
    owner, model, handbook, add, embeddings
):
    memories = [
        {"content": "Deploys happen on Tuesdays.", "category": "knowledge", "importance": 6},
        {"content": "Cite it.", "scope": "resource", "target": "handbook", "audience": "everyone"},
        {"content": "Skip /mnt.", "scope": "task", "target": "Check the disks. " * 50},
        {"content": "Be brief.", "scope": "schedule", "target": "Morning"},
        {"content": "No emoji.", "scope": "channel", "target": "hook"},
    ]
    schedules = [{"name": "Morning", "cron": "0 9 * * *", "instruction": "Look."}]
    hook = {"name": "hook", "type": "webhook", "secret": {"signing_secret": "whsec_" + "A" * 32}}
    settings = {"allowance_tokens": 900, "learn_from_strangers": True}
    bot = make_bot(
        memories=memories, memory_settings=settings, schedules=schedules, gateways=[hook]
    )
    add(bot, "Private.", scope="person", target="owner")
    exported = export()
    assert "Private." not in exported and apply(exported).changes == []
    assert yamlfile.load(exported)["embeddings"] == {"provider": "vectors", "model": "small"}
    document = {**yamlfile.load(exported), "workspace": "copy"}
    document["bots"][0]["gateways"] = [hook]
    apply(document, "copy")
    copied = yamlfile.load(export("copy"))["bots"][0]
    assert len(copied["memories"]) == 5 and copied["memories"] == document["bots"][0]["memories"]
    assert copied["memory_settings"] == settings and not registries.parts["memories"].cloned
    with pytest.raises(Invalid) as refusal:
        make_bot(memories=[{"content": "Fine."}, {"content": "x", "category": "gossip"}])
    assert describe(refusal.value).startswith("bots[0].memories[1].category")
    assert "Fine." not in listed(owner)


def test_an_export_imports_elsewhere_once_and_stays_as_private(
    owner, teammate, learner, teach, add
):
    add(learner, "Shared.", importance=9)
    teach(teammate, learner, ["Planted."], tainted=True)
    saved = owner.client.get("/bots/ops/memory/export/").content
    other = make_bot("Other")
    for _ in range(2):
        file = SimpleUploadedFile("m.json", b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n"))
        owner.client.post("/bots/other/memory/import/", {"file": file})
    assert owner.api.get("/api/v1/bots/other/memories/export/").json() == json.loads(saved)
    assert other.memories.get(content="Planted.").unverified
    assert teammate.api.post(URL + "import/", json.loads(saved)).status_code == 403
    broken = owner.client.post(
        "/bots/other/memory/import/", {"file": SimpleUploadedFile("m.json", b"{")}, follow=True
    )
    assert b"not a JSON file" in broken.content


def test_the_embed_tab_lists_what_visitors_can_get(owner, bot, add):
    add(bot, "Open from nine.", audience="everyone")
    add(bot, "The safe is behind the painting.")
    page = owner.client.get("/bots/ops/embed/").content
    assert b"Open from nine." in page and b"painting" not in page


def test_the_tabs_queries_do_not_grow_with_its_rows(owner, bot, add):
    def queries():
        add(bot, f"Entry {Memory.objects.count()}", scope="person", target="owner")
        with CaptureQueriesContext(connection) as made:
            owner.client.get("/bots/ops/memory/")
        return len(made)

    queries()
    assert queries() == queries()


def test_the_memory_tab_in_a_browser(owner, teammate, learner, teach, browse):
    teach(teammate, learner, ["Prefers answers as tables, with sizes in GiB."])
    teach(
        owner,
        learner,
        ["The vendor's status page says <b>maintenance</b> is on Sundays."],
        tainted=True,
    )
    page = browse(owner)
    page.goto("/bots/ops/memory/")
    page.get_by_role("link", name="Add Entry").click()
    page.get_by_label("Content").fill("Never restart the database on a Friday.")
    page.get_by_label("Category").select_option("rule")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row")).to_have_count(4)
    shot(page, "memory-tab")
    assert_accessible(page)

    page.get_by_role("link", name="Review", exact=True).click()
    shot(page, "memory-review")
    assert_accessible(page)
    page.get_by_role("button", name="Verify").click()
    page.get_by_role("link", name="<b>maintenance</b>").click()
    page.get_by_label("Scope").select_option("global")
    page.get_by_role("button", name="Save").click()
    page.get_by_label("Scope").select_option("global")
    page.get_by_role("button", name="Filter").click()
    expect(page.get_by_role("row")).to_have_count(3)
    page.get_by_role("row", name="Friday").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Friday")).to_have_count(0)
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("Friday")).to_be_visible()

    theirs = browse(teammate)
    theirs.goto("/bots/ops/memory/")
    expect(theirs.get_by_role("row")).to_have_text([re.compile("Entry"), re.compile("tables")])

    page.get_by_role("link", name="Manage", exact=True).click()
    shot(page, "memory-manage")
    assert_accessible(page)
    page.get_by_role("button", name="Clear all entries").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Nothing is remembered yet")).to_be_visible()


def test_applying_an_export_takes_an_entry_back_from_strangers(owner, bot, add):
    memory = add(bot, "The gate code is 1111.")
    exported = export()
    assert owner.api.patch(f"{URL}{memory.pk}/", {"audience": "everyone"}).status_code == 200
    apply(exported)
    assert Memory.objects.get().audience == "members"
