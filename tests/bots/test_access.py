"""Who can see and use a bot, and what a global bot keeps apart."""

from dataclasses import replace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from guardian.shortcuts import get_groups_with_perms

from bots import access, registries
from bots.chat import services as chats
from bots.models import Bot
from bots.spend import caps
from monstrum.core import live
from tests.support.cast import apply, export, make_bot, person
from tests.support.model import call


def sees(who, bot):
    """Every way in has to give the same answer."""
    bot.refresh_from_db()
    answers = {
        access.can_use(who.actor, bot),
        bot in access.visible_bots(who.actor),
        who.api.get(f"/api/v1/bots/{bot.slug}/").status_code == 200,
        who.client.get(f"/bots/{bot.slug}/history/").status_code == 200,
        f"/bots/{bot.slug}/".encode() in who.client.get("/bots/").content,
        bot.slug in [each["slug"] for each in who.api.get("/api/v1/bots/").json()["results"]],
    }
    (answer,) = answers
    return answer


def test_one_role_or_one_permission_is_enough_and_managers_see_all(teammate, outsider):
    lead, manager = person("lead", "bots.view"), person("manager", "bots.manage")
    approver = person("approver", "bots.view", "approvals.decide")
    no_viewer = person("nobody", "approvals.decide")
    bot = make_bot(allowed_roles=["role of lead"], allowed_permissions=["approvals.decide"])
    people = [lead, approver, manager, teammate, no_viewer, outsider]
    assert [sees(who, bot) for who in people] == [True] * 3 + [False] * 3
    assert len(get_groups_with_perms(bot)) == 2
    task = {"bot": "ops", "instruction": "hi"}
    assert teammate.api.post("/api/v1/tasks/", task).status_code in (400, 404)
    assert not bot.tasks.exists()
    assert not access.can_use(replace(approver.actor, permissions=frozenset(["bots.view"])), bot)


@pytest.mark.parametrize("how", ["unticked", "deleted"])
def test_losing_the_last_role_leaves_a_bot_to_managers(owner, teammate, how, monkeypatch):
    owner.api.post("/api/v1/user-roles/", {"name": "Lead"})
    bot = make_bot(allowed_roles=["lead"])
    assert owner.api.patch("/api/v1/bots/ops/", {"restricted": False}).status_code == 400
    if how == "unticked":
        published = []
        monkeypatch.setattr(live, "publish", lambda topic, event: published.append(topic))
        owner.api.patch("/api/v1/bots/ops/", {"allowed_roles": []})
        assert published == ["access"]
    else:
        assert owner.api.delete("/api/v1/user-roles/Lead/").status_code == 204
    assert apply(export()).changes == []
    assert not sees(teammate, bot) and sees(owner, bot)
    owner.api.patch("/api/v1/bots/ops/", {"restricted": False})
    assert sees(teammate, bot)


def test_open_bots_and_managers_cost_no_query(owner, teammate):
    public, private = make_bot("Public"), make_bot("Private", restricted=True)
    viewer, manager = teammate.actor, owner.actor
    with CaptureQueriesContext(connection) as queries:
        assert access.can_use(viewer, public) and access.can_use(manager, private)
    assert len(queries) == 0


def test_only_superusers_make_or_change_a_global_bot(owner, outsider):
    wanted = {"name": "Shared", "scope": "global"}
    assert outsider.api.post("/api/v1/bots/", wanted).status_code == 403
    assert owner.api.post("/api/v1/bots/", wanted).status_code == 201
    url = "/api/v1/bots/shared/"
    for change in (
        {"status": "paused"},
        {"scope": "workspace"},
        {"allowed_permissions": ["bots.view"]},
    ):
        assert outsider.api.patch(url, change).status_code == 403
    assert outsider.api.delete(url).status_code == 403
    assert outsider.client.post("/bots/shared/settings/", {"name": "Mine"}).status_code == 403
    assert outsider.api.patch(url, {"group": "Ours"}).json()["group"] == "Ours"
    assert owner.api.get(url).json()["group"] is None
    assert outsider.api.post(f"{url}clone/").json()["scope"] == "workspace"


def test_global_slugs_and_names_collide_with_no_workspace(owner, outsider):
    make_bot("Theirs", "elsewhere", slug="shared")
    made = owner.api.post("/api/v1/bots/", {"name": "Shared", "scope": "global"}).json()
    assert made["slug"] == "shared-2"
    assert outsider.api.post("/api/v1/bots/", {"name": "x", "slug": "SHARED-2"}).status_code == 400
    make_bot("Ours", slug="shared")
    assert "slug" in owner.api.patch("/api/v1/bots/shared/", {"scope": "global"}).json()


def test_global_bot_shows_no_workspace_what_belongs_to_another(owner, outsider, model, web1):
    provider = owner.api.get("/api/v1/providers/").json()["results"][0]["name"]
    url = "/api/v1/bots/shared/"
    owner.api.post("/api/v1/bots/", {"name": "Shared", "scope": "global"})
    ours = {"provider": provider, "allowed_roles": ["role of owner"]}
    assert owner.api.patch(url, {**ours, "bindings": [{"resource": "web1"}]}).status_code == 200
    assert owner.api.patch(url, {"description": "For all"}).json()["version"] == 3

    seen = [outsider.api.get(url + tail).json() for tail in ("", "versions/", "versions/2/diff/")]
    assert "For all" in repr(seen[1])
    assert not any(word in repr(seen) for word in ("web1", "role of owner", f"'{provider}'"))
    manifest = outsider.api.get("/api/v1/manifest/export/").json()
    assert outsider.api.post("/api/v1/manifest/apply/", manifest).json()["changes"] == []
    assert apply(export("elsewhere"), "elsewhere").changes == []
    assert Bot.objects.get().provider and Bot.objects.get().gates.exists()


def test_global_bot_becomes_local_only_while_no_other_workspace_uses_it(owner, outsider, model):
    for name in ("Used", "Unused"):
        owner.api.post("/api/v1/bots/", {"name": name, "scope": "global"})
    outsider.ask(Bot.objects.get(slug="used"))
    assert owner.api.patch("/api/v1/bots/used/", {"scope": "workspace"}).status_code == 400
    assert owner.api.patch("/api/v1/bots/unused/", {"scope": "workspace"}).status_code == 200
    assert [bot.slug for bot in access.visible_bots(outsider.actor)] == ["used"]


def test_bot_that_becomes_local_lets_go_of_another_workspaces_provider(owner, outsider, model):
    provider = model.provider["name"]
    owner.api.post("/api/v1/bots/", {"name": "Shared", "scope": "global", "provider": provider})
    assert not make_bot("Shared", "elsewhere", scope="workspace").provider
    assert owner.api.delete(f"/api/v1/providers/{provider}/").status_code == 204


def test_global_bot_runs_with_nothing_of_another_workspace(owner, outsider, model, tracker):
    ours = {
        "bindings": [{"resource": "tracker", "operations": ["search"]}],
        "memories": [{"content": "zebra memory"}],
        "prompts": {"session": "zebra template"},
        "skills": ["zebra"],
    }
    apply(
        {
            "skills": [{"name": "zebra", "description": "zebra skill", "files": {"a.md": "x"}}],
            "bots": [{"name": "Shared", "scope": "global", "monthly_budget_usd": 5, **ours}],
        }
    )
    apply({"providers": [model.provider]}, "elsewhere")
    bot = Bot.objects.get()

    def ask(who, text):
        chat = chats.start(actor=who.actor, bot=bot)
        return who.ask(bot, text, conversation=chat, source="chat")

    ask(owner, "zebra question")
    assert all(f"zebra {part}" in model.system() for part in ("memory", "template", "skill"))
    assert "tracker__search" in model.tools()

    model.script(call("tracker__search", query="x"))
    theirs = ask(outsider, "hi")
    assert "zebra" not in str(model.requests[1:]) and not model.requests[1].get("tools")
    assert theirs.status == "completed" and not tracker.calls
    assert caps.spent(caps.of_bot(outsider.workspace.pk, bot)) == theirs.cost > 0

    tabs = [reverse(tab, args=["shared"]) for tab in registries.tabs]
    for url in [*tabs, "/chat/?everyone=1", "/api/v1/conversations/", "/api/v1/tasks/"]:
        page = outsider.client.get(url)
        assert page.status_code == 200, url
        assert b"zebra" not in page.content and b"tracker" not in page.content, url
    assert "zebra" not in export("elsewhere")
    assert "zebra" not in outsider.api.post("/api/v1/bots/shared/clone/").text
