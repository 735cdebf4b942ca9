"""Groups, clones, versions, deletion and the built-in bots."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from bots import groups, looks, system
from bots.history.models import Conversation, Task
from bots.models import Bot, BotVersion
from bots.runtime import conversations
from monstrum.core import console, manifest
from monstrum.core.templatetags.ui import icon
from resources.models import Binding
from tests.support.cast import apply, export, make_bot, person, settled
from tests.support.model import Held

URL = "/api/v1/bots/ops/"
UPTIME = [{"resource": "web1", "scope": {"commands": ["uptime"]}}]


def layout(who):
    return [(s.name, [bot.slug for bot in s.bots]) for s in groups.by_group(who.actor)]


def test_groups_and_order_survive_export_and_apply(owner):
    for name, group in [("A", "CI/CD"), ("B", "ci/cd"), ("C", "值班"), ("D", None)]:
        make_bot(name, group=group)
    arrange = "/api/v1/bot-groups/arrange/"
    owner.api.post(arrange, {"groups": ["值班"], "group": "CI/CD", "bots": ["d", "b"]})
    assert layout(owner) == [("值班", ["c"]), ("CI/CD", ["d", "b", "a"])]
    assert owner.api.post(arrange, {"bots": ["c", "gone"]}).status_code == 400
    assert apply(export()).changes == []
    apply(export(), "copy")
    assert layout(person("reader", "bots.view", workspace="copy")) == layout(owner)
    assert BotVersion.objects.filter(bot__workspace__name="default").count() == 4

    first = owner.api.get("/api/v1/bot-groups/").json()["results"][0]
    url = f"/api/v1/bot-groups/{first['id']}/"
    assert owner.api.patch(url, {"name": "ci/CD"}).status_code == 400
    assert owner.api.delete(url).status_code == 409
    owner.api.patch("/api/v1/bots/c/", {"group": None})
    assert owner.api.delete(url).status_code == 204


def test_manifest_as_people_save_it_gives_the_same_bots():
    clean = "bots:\n- name: Café 助手\n  group: 运维\n  icon: bug\n  color: red\n  greeting: |\n    a\n    b\n"
    messy = clean.replace("运维", '" 运维 "').replace("bug", "Bug  ").replace("\n", "\r\n")
    apply(manifest.parse(clean.encode()), "one")
    apply(manifest.parse(("\ufeff\r\n" + messy).encode()), "two")
    assert export("one") == export("two").replace("workspace: two", "workspace: one")


def test_lists_make_no_query_per_bot(owner):
    def cost():
        with CaptureQueriesContext(connection) as queries:
            owner.client.get("/bots/"), owner.api.get("/api/v1/bots/")
        return len(queries)

    make_bot("First", group="One", allowed_permissions=["bots.view"])
    before = cost() and cost()
    for number in range(6):
        make_bot(f"Bot {number}", group=f"Group {number}", allowed_roles=["role of owner"])
    assert cost() == before


def test_clone_is_as_locked_down_as_its_source(owner, bot, web1):
    locked = {"read_only": True, "lock_model": True, "allowed_roles": ["role of owner"]}
    make_bot(bindings=UPTIME, monthly_budget_usd=0.1, temperature=0.3, group="Ops", **locked)
    owner.ask(bot)
    source, made = owner.api.get(URL).json(), owner.api.post(f"{URL}clone/")
    assert made.status_code == 201
    assert made.json() == {**source, "name": "Ops (copy)", "slug": "ops-copy", "version": 1}
    assert not Task.objects.filter(bot__slug="ops-copy").exists()
    assert owner.api.post(f"{URL}clone/").json()["name"] == "Ops (copy 2)"
    assert owner.api.post(f"{URL}clone/", {"name": "Night shift"}).json()["slug"] == "night-shift"


def test_cloning_or_restoring_a_binding_needs_the_right_to_bind(bot, web1):
    api = person("manager", "bots.manage").api
    assert api.post(f"{URL}clone/").status_code == 201
    make_bot(bindings=UPTIME)
    assert api.post(f"{URL}clone/").status_code == 403
    assert Bot.objects.count() == 2
    make_bot(bindings=[], description="Third")
    assert api.post(f"{URL}versions/2/rollback/").status_code == 403
    assert "uptime" not in repr([api.get(f"{URL}versions/{t}").json() for t in ("", "2/diff/")])
    assert api.post(f"{URL}versions/1/rollback/").json()["number"] == 4


def test_turning_read_only_off_needs_the_right_to_bind(bot):
    api = person("manager", "bots.manage").api
    assert api.patch(URL, {"read_only": True}).status_code == 200
    assert api.patch(URL, {"read_only": True, "description": "Reads"}).status_code == 200
    for refused in (api.patch(URL, {"read_only": False}), api.post(f"{URL}versions/1/rollback/")):
        assert refused.status_code == 403 and "resources.bind" in refused.json()["detail"]
    assert api.get(URL).json()["read_only"] is True
    binder = person("binder", "bots.manage", "resources.bind").api
    assert binder.patch(URL, {"read_only": False}).json()["read_only"] is False


def test_each_change_is_one_version_that_tasks_record_and_that_can_be_restored(owner, bot, web1):
    first = owner.api.get(URL).json()
    change = {"system_prompt": "Be brief.\nBe kind.", "bindings": UPTIME, "task_budget_usd": 2.5}
    assert [owner.api.patch(URL, change).json()["version"] for _ in range(2)] == [2, 2]
    bot.refresh_from_db()
    assert owner.ask(bot).bot_version == 2
    diff = owner.api.get(f"{URL}versions/2/diff/").json()
    assert diff.keys() == change.keys() and diff["system_prompt"] == ["+Be brief.", "+Be kind."]

    owner.api.patch(URL, {"status": "paused"})
    made = owner.api.post(f"{URL}versions/1/rollback/").json()
    assert (made["author"], made["note"]) == ("owner", "Rolled back to version 1")
    assert owner.api.get(URL).json() == {**first, "status": "paused", "version": 4}
    assert owner.api.post(f"{URL}versions/1/rollback/").status_code == 409


def test_refused_change_leaves_no_version(owner, bot):
    refused = owner.api.patch(URL, {"description": "x", "bindings": [{"resource": "missing"}]})
    assert refused.status_code == 400 and BotVersion.objects.count() == 1
    assert owner.api.patch(URL, {"description": "x"}).json()["version"] == 2


def test_pausing_lets_a_task_finish_and_disabling_cancels_it(owner, bot, model):
    for status, outcome in [("paused", "completed"), ("disabled", "cancelled")]:
        model.script(answer := Held("done"))
        task = owner.submit(bot)
        owner.client.post("/bots/ops/set-status/", {"status": status})
        refused = owner.api.post("/api/v1/tasks/", {"bot": "ops", "instruction": "hi"})
        answer.release.set()
        assert (refused.status_code, settled(task).status) == (409, outcome)
        owner.client.post("/bots/ops/set-status/", {"status": "running"})


def test_deleting_keeps_history_and_ends_the_rest(owner, bot, model, web1):
    make_bot(bindings=UPTIME, group="Ops", allowed_permissions=["bots.view"])
    done = owner.ask(bot)
    model.script(answer := Held("never"))
    chat = conversations.start(actor=owner.actor, bot=bot, source="chat")
    running = owner.submit(bot, conversation=chat)
    lines = owner.api.get(f"{URL}dependents/").json()["results"]
    assert {"1 conversation will be hidden.", "1 unfinished task will be cancelled."} <= {*lines}
    assert owner.api.delete(URL).status_code == 204
    answer.release.set()
    assert settled(running).status == "cancelled"
    assert not Conversation.objects.filter(deleted_at=None).exists()
    assert owner.api.get(f"/api/v1/tasks/{done.pk}/events/").json()["results"]
    assert not Binding.objects.exists() and make_bot().slug == "ops"


def test_built_in_bots_stay_out_of_the_way(owner, model):
    system.install()
    assert [name for name, _ in layout(owner)] == ["QA", "Documentation", "Operations"]
    assert not console.checklist["bot"].done(owner.actor)
    assert not {"bots", "groups"} & manifest.parse(export()).keys()
    assert make_bot("Docs Writer").slug == "docs-writer"
    assert owner.api.delete("/api/v1/bots/monstrum-debugger/").status_code == 409
    assert owner.ask(Bot.objects.get(system_key="debugger")).status == "completed"
    assert not model.requests[-1].get("tools")


def test_built_in_bot_keeps_its_moves_and_edits_across_upgrades(owner, monkeypatch):
    system.install()
    make_bot("Docs Writer")
    owner.api.patch("/api/v1/bots/monstrum-debugger/", {"group": None})
    owner.api.patch("/api/v1/bots/monstrum-docs-writer/", {"description": "Ours"})
    owner.api.delete(f"/api/v1/bot-groups/{groups.named(owner.actor, 'QA').pk}/")
    for shipped in system.BUILT_IN.values():
        monkeypatch.setitem(shipped.settings, "description", "Newer")
    before, exported = layout(owner), export()
    system.after_migrating()
    assert layout(owner) == before and not groups.in_workspace(owner.actor).filter(name="QA")
    described = dict(Bot.objects.values_list("system_key", "description"))
    assert (described["debugger"], described["docs-writer"]) == ("Newer", "Ours")

    apply(exported, "new")
    assert layout(person("reader", "bots.view", workspace="new")) == before


def test_every_offered_icon_exists():
    assert all(icon(name).startswith("<svg") for name in looks.ICONS)
