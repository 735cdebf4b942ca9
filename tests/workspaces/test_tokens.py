from django.test import Client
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
