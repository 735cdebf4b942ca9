from urllib.parse import urlsplit

import requests
from django.test import Client
from playwright.sync_api import expect

from monstrum.audit.models import Entry
from monstrum.workspaces import addresses
from monstrum.workspaces.models import IdentityProvider, Membership, User, UserRole
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, export


def sign_in(client=None, **form):
    client = client or Client()
    there = client.post("/accounts/oidc/sso-corp/login/", form).url
    back = requests.get(there, allow_redirects=False).headers["Location"]
    return client.get(back, follow=True)


def roles_of(username):
    held = UserRole.objects.filter(memberships__user__username=username)
    return set(held.values_list("name", flat=True))


def test_newcomer_signs_in_from_the_browser_with_the_roles_of_their_groups(issuer, browse):
    page = browse()
    page.goto("/account/")
    assert_accessible(page)
    shot(page, "sign-in")
    page.get_by_role("button", name="Continue with Corp ID").click()
    expect(page.get_by_role("heading", name="newcomer")).to_be_visible()
    expect(page.get_by_text("On call, Staff")).to_be_visible()
    assert Entry.objects.get(action="user.signed_in").data["provider"] == "corp"
    assert not User.objects.get().has_usable_password()


def test_each_sign_in_gives_and_takes_mapped_roles_and_leaves_the_others(issuer):
    sign_in()
    member = Membership.objects.get()
    by_hand = UserRole.objects.create(workspace=member.workspace, name="By hand")
    member.roles.add(by_hand)
    issuer.claims["groups"] = "staff"
    sign_in()
    assert roles_of("newcomer") == {"Staff", "By hand"}

    member.roles.remove(by_hand)
    del issuer.claims["groups"]
    assert b"not in a workspace" in sign_in().content
    assert not Membership.objects.exists()


def test_nested_claim_and_everyone(issuer):
    IdentityProvider.objects.update(groups_claim="realm_access.roles")
    apply({"user_roles": [{"name": "All", "sso_groups": ["corp:*"]}]})
    issuer.claims["realm_access"] = {"roles": ["on-call"]}
    sign_in()
    assert roles_of("newcomer") == {"All", "On call"}


def test_person_in_no_mapped_group_gets_an_account_only_with_an_invitation(issuer, owner):
    issuer.claims["groups"] = ["sales"]
    assert b"None of your groups" in sign_in(next="/join/made-up/").content
    assert b"None of your groups" in sign_in(process="anything").content
    assert not User.objects.filter(username="newcomer").exists()
    made = owner.api.post("/api/v1/invitations/", {"name": "x", "roles": ["Staff"]}).json()
    assert b"Join as newcomer" in sign_in(next=urlsplit(made["url"]).path).content


def test_same_name_or_email_never_opens_an_existing_account(issuer, owner):
    issuer.claims |= {"email": "OWNER@example.org", "email_verified": True}
    assert b"An account with this email address exists" in sign_in().content
    issuer.claims |= {"email": "other@example.org", "preferred_username": "Owner"}
    user = sign_in().wsgi_request.user
    assert user.is_authenticated and user.username.lower() != "owner"


def test_an_address_is_verified_only_while_the_provider_says_so_of_that_address(issuer):
    mine = "new@example.org"
    for email, verified, owned in [
        (mine, False, False),
        (mine.upper(), True, True),
        ("other@example.org", True, False),
        (mine, "false", False),
    ]:
        issuer.claims |= {"email": email, "email_verified": verified}
        user = sign_in().wsgi_request.user
        found = addresses.owner_of(Membership.objects.get().workspace_id, mine)
        assert found == (user if owned else None)


def test_member_connects_their_own_account(issuer, teammate):
    teammate.client.post("/accounts/reauthenticate/", {"password": "correct horse battery"})
    assert b"Connected" in sign_in(teammate.client, process="connect").content
    assert sign_in().wsgi_request.user == teammate.user


def test_wrong_audience_wrong_secret_or_wrong_address_signs_nobody_in(issuer):
    issuer.audience = "another-application"
    assert b"failed or was cancelled" in sign_in().content
    issuer.audience, issuer.secret = "monstrum", "rotated"
    assert b"failed or was cancelled" in sign_in().content
    IdentityProvider.objects.update(issuer=f"{issuer.url}/nothing")
    page = Client().post("/accounts/oidc/sso-corp/login/", follow=True)
    assert b"no usable answer" in page.content
    assert not User.objects.exists()


def test_secret_stays_sealed_and_does_not_follow_the_issuer(issuer, owner):
    url = "/api/v1/identity-providers/corp/"
    stored = [*IdentityProvider.objects.values(), *Entry.objects.values()]
    assert issuer.secret not in repr([stored, export(), owner.api.get(url).json()])
    assert apply(export()).changes == []
    elsewhere = {"issuer": "https://id.example.org"}
    assert "again" in owner.api.patch(url, elsewhere).json()["client_secret"]
    assert "https" in owner.api.patch(url, {"issuer": "http://id.example.org"}).json()["issuer"][0]
    sign_in()
    assert "issuer" in owner.api.patch(url, {**elsewhere, "client_secret": "new"}).json()
    assert owner.api.delete(url).status_code == 409
