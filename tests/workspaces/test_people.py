from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils import timezone

from monstrum.audit.models import Entry
from monstrum.core import live
from monstrum.core.actor import permissions
from monstrum.workspaces import access
from monstrum.workspaces.models import ApiToken, Invitation, Membership, User, UserRole
from tests.support.cast import PASSWORD, apply, export, person

pytestmark = pytest.mark.usefixtures("default_roles")
NEWCOMER = {"username": "newcomer", "email": "New@example.org", "password": PASSWORD}


def invite(who, *roles):
    made = who.api.post("/api/v1/invitations/", {"name": "someone", "roles": [*roles]})
    return urlsplit(made.json()["url"]).path


def test_invitation_makes_one_ordinary_member(owner):
    link, client = invite(owner, "member"), Client()
    assert link.split("/")[2] not in repr([*Invitation.objects.values(), *Entry.objects.values()])
    assert b"too short" in client.post(link, {**NEWCOMER, "password": "x"}).content
    assert b"is taken" in client.post(link, {**NEWCOMER, "username": "OWNER"}).content
    assert client.post(link, NEWCOMER).status_code == 302
    held = set(client.get("/api/v1/account/me/").json()["permissions"])
    assert {"bots.view"} <= held <= {"bots.view", "workflows.run"}
    assert Client().post(link, {**NEWCOMER, "username": "second", "email": ""}).status_code == 404
    signed = Client().post("/accounts/login/", {"login": "new@EXAMPLE.org", "password": PASSWORD})
    assert signed.status_code == 302


def test_invitation_dies_with_time_revocation_or_its_makers_rights(owner):
    maker = person("maker", "members.manage", "bots.view", "workflows.run")
    link = invite(maker, "Member")
    assert Client().get(link).status_code == 200
    UserRole.objects.filter(name="role of maker").update(permissions=["members.manage"])
    assert Client().get(link).status_code == 404

    link = invite(owner, "Member")
    Invitation.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert Client().get(link).status_code == 404

    link = invite(owner, "Member")
    (only,) = owner.api.get("/api/v1/invitations/").json()["results"]
    assert "url" not in only
    owner.api.delete(f"/api/v1/invitations/{only['id']}/")
    assert Client().post(link, NEWCOMER).status_code == 404


def test_person_joins_a_second_workspace_and_switches_between_them(owner, outsider):
    def switch(name, target="/"):
        return outsider.client.post("/workspaces/switch/", {"workspace": name, "next": target})

    def where():
        return outsider.client.get("/api/v1/account/me/").json()["workspace"]

    assert switch("default").status_code == 404
    outsider.client.post(invite(owner, "Member"))
    assert where() == "default"
    assert outsider.client.get("/people/").status_code == 403
    assert switch("elsewhere", "//example.org/").url == "/"
    assert where() == "elsewhere"


def test_only_superusers_make_workspaces_which_start_with_the_default_roles(owner, outsider):
    assert outsider.api.post("/api/v1/workspaces/", {"name": "lab"}).status_code == 403
    assert owner.api.post("/api/v1/workspaces/", {"name": "Lab"}).json() == {"name": "lab"}
    assert owner.api.post("/api/v1/workspaces/", {"name": "lab"}).status_code == 400
    assert UserRole.objects.filter(workspace__name="lab").count() == 5


def test_administrator_holds_keys_that_are_added_later(owner, teammate, monkeypatch):
    owner.api.patch("/api/v1/members/teammate/", {"roles": ["Administrator"]})
    monkeypatch.setitem(permissions._items, "rockets.launch", "Launch rockets")
    assert teammate.actor.can("rockets.launch")
    assert teammate.api.get("/api/v1/users/").status_code == 403


def test_nobody_gives_or_takes_rights_that_they_do_not_hold(owner, teammate):
    api = person("clerk", "members.manage", "bots.view", "workflows.run").api
    owner.api.patch("/api/v1/members/teammate/", {"roles": ["Approver"]})
    attempts = [
        api.patch("/api/v1/members/clerk/", {"roles": ["Administrator"]}),
        api.post("/api/v1/invitations/", {"name": "me again", "roles": ["Approver"]}),
        api.post("/api/v1/user-roles/", {"name": "New", "permissions": ["*"]}),
        api.patch("/api/v1/user-roles/Member/", {"permissions": ["bots.manage"]}),
        api.patch("/api/v1/user-roles/Administrator/", {"permissions": []}),
        api.delete("/api/v1/user-roles/Administrator/"),
        api.patch("/api/v1/members/teammate/", {"roles": []}),
        api.delete("/api/v1/members/teammate/"),
    ]
    assert [each.status_code for each in attempts] == [403] * len(attempts)
    both = {"roles": ["Approver", "Member"]}
    assert api.patch("/api/v1/members/teammate/", both).json()["roles"] == both["roles"]


def test_every_loss_of_access_is_announced_and_audited(owner, teammate, monkeypatch):
    published = []
    monkeypatch.setattr(live, "publish", lambda topic, event: published.append(topic))
    assert teammate.token
    for method, path, body, action in [
        ("patch", "user-roles/role of teammate/", {"permissions": []}, "user_role.updated"),
        ("patch", "members/teammate/", {"roles": ["Member"]}, "member.updated"),
        ("patch", "users/teammate/", {"active": False}, "user.updated"),
        ("delete", "members/teammate/", None, "member.deleted"),
    ]:
        published.clear()
        assert getattr(owner.api, method)(f"/api/v1/{path}", body).status_code < 300
        assert published == ["access"] and Entry.objects.filter(action=action).exists()
    assert not ApiToken.objects.filter(user=teammate.user).exists()


def test_deactivated_person_loses_session_and_token_at_once(owner, teammate):
    assert teammate.client.get("/bots/").status_code == 200 and teammate.token
    owner.api.patch("/api/v1/users/teammate/", {"active": False})
    assert teammate.client.get("/bots/").status_code == 302
    assert access.authenticate(f"Bearer {teammate.token}") is None
    assert owner.api.patch("/api/v1/users/owner/", {"superuser": False}).status_code == 409
    assert User.objects.get(username="owner").is_superuser


def test_role_in_use_stays_and_roles_of_other_workspaces_are_unknown(owner, teammate, outsider):
    assert owner.api.delete("/api/v1/user-roles/role of teammate/").status_code == 409
    refused = owner.api.patch("/api/v1/members/teammate/", {"roles": ["role of outsider"]})
    assert refused.status_code == 400
    assert Membership.objects.get(user=teammate.user).roles.get().name == "role of teammate"


def test_roles_survive_export_and_apply():
    apply({"user_roles": [{"name": "Café 值班", "permissions": ["bots.view", " Bots.Manage"]}]})
    assert apply(export()).changes == []
    apply(export(), "copy")
    assert export("copy") == export().replace("workspace: default", "workspace: copy")
    assert "Café 值班" in export("copy")
