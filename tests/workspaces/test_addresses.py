import pytest

from monstrum.audit.models import Entry
from monstrum.workspaces import addresses, invitations
from tests.support.cast import PASSWORD, person


@pytest.mark.parametrize(
    ("invited", "verified"), [("Ada@example.org", True), ("bob@example.org", False), ("", False)]
)
def test_an_invitation_vouches_only_for_the_address_that_it_names(owner, invited, verified):
    body = {"name": "Ada", "email": invited, "roles": ["role of owner"]}
    secret = owner.api.post("/api/v1/invitations/", body).json()["url"].strip("/").split("/")[-1]
    account = {"username": "ada", "email": "ada@example.org", "password": PASSWORD}
    user = invitations.accept(secret=secret, user=None, data=account)
    assert addresses.is_verified(owner.actor.workspace_id, user) is verified


def test_vouching_is_audited_and_needs_the_members_rights(owner):
    member, url = person("ada", "bots.manage"), "/api/v1/members/ada/"
    clerk, body = person("clerk", "members.manage"), {"email_vouched": True}
    assert member.api.patch(url, body).status_code == 403
    assert clerk.api.patch(url, body).status_code == 403
    assert owner.api.patch(url, body).status_code == 200
    assert addresses.owner_of(owner.actor.workspace_id, "ADA@example.org") == member.user
    assert "email_vouched" in Entry.objects.get(action="member.updated").data["changes"]
