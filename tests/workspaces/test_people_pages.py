from playwright.sync_api import expect

from monstrum.workspaces import access
from tests.support.browser import assert_accessible, shot
from tests.support.cast import PASSWORD


def look(page, name):
    assert_accessible(page)
    shot(page, name)


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def test_owner_makes_a_workspace_a_role_and_a_member_who_makes_a_token(owner, browse):
    page = browse(owner)
    page.goto("/")
    click(page, "Workspace: default")
    click(page, "New workspace", "link")
    page.get_by_label("Name", exact=True).fill("support")
    click(page, "Create")
    expect(page.get_by_role("button", name="Workspace: support")).to_be_visible()

    page.goto("/people/roles/+new/")
    page.get_by_label("Name", exact=True).fill("Lead")
    page.get_by_label("approvals.decide").check()
    look(page, "user-role")
    click(page, "Save")
    expect(page.get_by_text("Lead is saved.")).to_be_visible()
    look(page, "user-roles")

    page.goto("/people/invitations/+new/")
    page.get_by_label("For", exact=True).fill("The new team lead")
    page.get_by_label("Lead", exact=True).check()
    look(page, "invite")
    click(page, "Create link")
    link = page.locator("#secret").inner_text()
    click(page, "Done", "link")
    expect(page.get_by_text("The new team lead")).to_be_visible()
    look(page, "members")

    guest = browse()
    guest.goto(link)
    expect(guest.get_by_text("owner invited you as Lead, Member.")).to_be_visible()
    guest.get_by_label("Username").fill("newcomer")
    guest.get_by_label("Password").fill(PASSWORD)
    look(guest, "join")
    click(guest, "Create account")
    click(guest, "newcomer")
    click(guest, "API tokens", "link")
    click(guest, "New token", "link")
    guest.get_by_label("Name", exact=True).fill("Reports")
    guest.get_by_label("bots.view").check()
    look(guest, "token")
    click(guest, "Create token")
    header = "Bearer " + guest.locator("#secret").inner_text()
    token, actor = access.find_token(header)
    assert actor.permissions == {"bots.view"} and token.expires_at
    for path in ("account/tokens", "account", "accounts/password/change"):
        guest.goto(f"/{path}/")
        look(guest, path.replace("/", "-"))

    for path in ("people/sso", "people/sso/+new", "people/accounts"):
        page.goto(f"/{path}/")
        look(page, path.replace("/", "-"))
    click(page, "Deactivate")
    click(page, "Confirm")
    expect(page.get_by_text("Deactivated")).to_be_visible()
    assert access.find_token(header) is None
