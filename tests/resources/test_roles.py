import pytest
from django.core.exceptions import PermissionDenied

from monstrum.core.errors import Invalid
from resources import bindings, roles
from resources.models import Binding, BotRole
from tests.support.cast import apply, entries, export, make_bot, person
from tests.support.model import call

ROLES = """
roles:
  - name: operator
    parent: Observer
    bindings: [{resource: web1, scope: {commands: ["echo *"]}}]
  - name: observer
    bindings: [{resource: web1, scope: {commands: [pwd]}}]
"""


def run(command):
    return call("ssh_execute", command=command)


def test_one_grant_must_allow_a_call_whole_and_is_named(owner, model, web1):
    apply(ROLES)
    model.script([run("pwd"), run("echo hi"), run("pwd | echo hi")])
    task = owner.ask(make_bot(roles=["operator"]))
    assert [each["reason"] for each in entries(task, "tool.allowed")] == [
        "Allowed by the role observer on web1: pwd.",
        "Allowed by the role operator on web1: echo *.",
    ]
    assert len(entries(task, "tool.denied")) == 1
    held = owner.api.get("/api/v1/bots/ops/permissions/").json()["results"]
    assert {each["role"] for each in held if each["resource"]} == {"observer", "operator"}


def test_a_change_of_parent_or_role_bites_on_the_next_call(owner, model, web1):
    apply(ROLES)
    bot = make_bot(roles=["operator"])

    def orphan(body):
        owner.api.patch("/api/v1/bot-roles/operator/", {"parent": None})
        return run("pwd")

    model.script(run("pwd"), orphan)
    assert len(entries(owner.ask(bot), "tool.denied")) == 1
    assert owner.api.put("/api/v1/bots/ops/roles/", {"roles": []}).json() == {"roles": []}
    owner.ask(bot)
    assert "web1__ssh_execute" not in model.tools()


def test_roles_cannot_form_a_cycle_or_vanish_from_under_a_bot(owner, model, web1):
    apply(ROLES)
    make_bot(roles=["operator"])
    refused = owner.api.patch("/api/v1/bot-roles/observer/", {"parent": "operator"})
    assert "descend from itself" in str(refused.json())
    assert "used by operator" in owner.api.delete("/api/v1/bot-roles/observer/").json()["detail"]
    assert "used by Ops" in owner.api.delete("/api/v1/bot-roles/operator/").json()["detail"]
    assert "observer, operator" in owner.api.delete("/api/v1/resources/web1/").json()["detail"]
    apply(
        {
            "roles": [
                {"name": "observer", "parent": "operator"},
                {"name": "operator", "parent": None},
            ]
        }
    )
    assert BotRole.objects.get(name="observer").lineage.count() == 2
    with pytest.raises(Invalid, match="nobody"):
        make_bot(roles=["nobody"])


def test_roles_survive_export_and_are_cloned(owner, model, web1):
    apply(ROLES)
    make_bot(roles=["operator"])
    assert apply(export()).changes == []
    slug = owner.api.post("/api/v1/bots/ops/clone/").json()["slug"]
    assert owner.api.get(f"/api/v1/bots/{slug}/roles/").json() == {"roles": ["operator"]}


def test_granting_needs_the_right_but_an_unchanged_grant_does_not(model, web1):
    apply(ROLES)
    binding = {"resource": "web1", "scope": {"commands": ["pwd"]}}
    bot = make_bot(roles=["observer"], bindings=[binding])
    manager = person("manager", "bots.manage", "bots.view", "resources.view", "resources.manage")
    bindings.replace_bindings(actor=manager.actor, holder=bot, items=[binding])
    roles.set_roles(actor=manager.actor, bot=bot, names=["Observer"])
    for items in ([], [{"resource": "web1"}], [binding, binding], [{"resource": "missing"}]):
        with pytest.raises(PermissionDenied):
            bindings.replace_bindings(actor=manager.actor, holder=bot, items=items)
    assert manager.api.put("/api/v1/bots/ops/roles/", {"roles": ["operator"]}).status_code == 403
    assert manager.api.post("/api/v1/bot-roles/", {"name": "mine"}).status_code == 403
    assert manager.api.patch("/api/v1/bot-roles/observer/", {"bindings": []}).status_code == 403
    assert Binding.objects.count() == 3


def test_another_workspace_sees_and_gets_nothing(outsider, model, web1):
    apply(ROLES)
    assert outsider.api.get("/api/v1/bot-roles/").json()["results"] == []
    assert outsider.api.get("/api/v1/bot-roles/observer/").status_code == 404
    assert outsider.api.get("/api/v1/resources/web1/credentials/").status_code == 404
    for data in ({"parent": "observer"}, {"bindings": [{"resource": "web1"}]}):
        assert outsider.api.post("/api/v1/bot-roles/", {"name": "x", **data}).status_code == 400


def test_reordered_bindings_keep_their_identity_and_an_edit_is_a_version(owner, model, web1):
    first, second = ({"resource": "web1", "scope": {"commands": [c]}} for c in ("pwd", "id"))
    bot = make_bot(bindings=[first, second])
    assert apply({"bots": [{"name": "Ops", "bindings": [second, first]}]}).changes == []
    before = owner.api.get("/api/v1/bots/ops/").json()["version"]
    owner.api.patch(f"/api/v1/bots/ops/bindings/{bot.bindings.first().pk}/", {"approval": "always"})
    assert owner.api.get("/api/v1/bots/ops/").json()["version"] == before + 1
