from django.test import Client
from django.utils import timezone
from rest_framework.test import APIClient

from monstrum.audit.models import Entry
from monstrum.workspaces import services
from monstrum.workspaces.models import ApiToken, Membership
from tests.support.cast import PASSWORD


def test_token_is_stored_hashed_and_dies_with_the_membership(teammate):
    assert teammate.api.get("/api/v1/bots/").status_code == 200
    assert teammate.token not in repr([*ApiToken.objects.values(), *Entry.objects.values()])
    Membership.objects.all().delete()
    assert teammate.api.get("/api/v1/bots/").status_code == 401
    assert APIClient().get("/api/v1/bots/").status_code == 401


def test_scope_limits_even_a_superuser(owner):
    token = services.create_token(
        actor=owner.actor, user=owner.user, data={"name": "t", "scopes": ["bots.view"]}
    )
    api = APIClient(headers={"Authorization": f"Bearer {token}"})
    assert api.get("/api/v1/bots/").status_code == 200
    assert api.post("/api/v1/bots/", {"name": "x"}).status_code == 403


def test_sign_in(teammate):
    client = Client()
    assert client.get("/bots/").url.startswith("/accounts/login/")
    assert (
        b"not correct"
        in client.post("/accounts/login/", {"login": "teammate", "password": "no"}).content
    )
    client.post("/accounts/login/", {"login": "teammate", "password": PASSWORD})
    assert client.get("/bots/").status_code == 200


def bearer(made):
    return APIClient(headers={"Authorization": f"Bearer {made.json()['token']}"})


def test_token_makes_and_revokes_none_that_is_wider_or_outlives_it(owner):
    url = "/api/v1/tokens/"
    first = owner.api.post(url, {"name": "narrow", "scopes": ["bots.view"], "days": 1})
    narrow = bearer(first)
    assert narrow.post(url, {"name": "x", "scopes": ["bots.manage"]}).status_code == 403
    child = narrow.post(url, {"name": "x", "scopes": [], "days": 900}).json()
    assert (child["scopes"], child["expires_at"]) == (["bots.view"], first.json()["expires_at"])
    assert narrow.delete(f"{url}{ApiToken.objects.get(name='test').pk}/").status_code == 403
    assert narrow.delete(f"{url}{child['id']}/").status_code == 204
    ApiToken.objects.filter(name="narrow").update(expires_at=timezone.now())
    assert narrow.get(url).status_code == 401


def test_members_see_only_their_own_tokens_and_managers_revoke_any(owner, teammate):
    assert owner.token
    (mine,) = teammate.api.get("/api/v1/tokens/").json()["results"]
    assert mine["user"] == "teammate" and "token" not in mine
    wider = teammate.api.post("/api/v1/tokens/", {"name": "x", "scopes": ["bots.manage"]})
    assert "does not hold" in wider.json()["scopes"]
    assert owner.api.delete(f"/api/v1/tokens/{mine['id']}/").status_code == 204
    assert teammate.api.get("/api/v1/tokens/").status_code == 401
