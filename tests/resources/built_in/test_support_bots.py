import re

from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from bots import system
from bots.chat.models import Embed
from bots.history.models import Approval
from memory.models import Document
from monstrum.workspaces.models import Membership, UserRole
from resources.tickets.models import Ticket
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, make_bot, person
from tests.support.helpers import eventually
from tests.support.model import call


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def look_at(page, name):
    assert_accessible(page)
    shot(page, name)


def test_the_locked_down_support_bot_answers_and_can_do_nothing_else(
    owner, teammate, model, origin, browse
):
    supporter = person("supporter", "bots.view")
    role = UserRole.objects.create(workspace=owner.workspace, name="Support", permissions=[])
    Membership.objects.get(user=supporter.user).roles.add(role)
    owner.api.post("/api/v1/tickets/", {"title": "Retries never stop"})

    page = browse(owner)
    page.goto("/bots/+new/")
    look_at(page, "create-bot")
    page.get_by_label("Name", exact=True).fill("Support Helper")
    page.get_by_role("button", name="Create", exact=True).click()
    page.get_by_role("link", name="Settings", exact=True).click()
    page.locator("[name=system_prompt]").fill("You answer questions about this repository.")
    for box in ("[name=read_only]", "[name=lock_model]", "[name=allowed_roles][value=Support]"):
        page.locator(box).check()
    page.get_by_role("button", name="Save settings").click()
    expect(page.get_by_text("Settings saved.")).to_be_visible()
    for tool in ("Read", "Glob", "Grep", "search_tickets", "get_ticket_details"):
        page.get_by_label(tool, exact=True).check()
    page.get_by_role("button", name="Save tools").click()
    expect(page.get_by_text("Tools saved.")).to_be_visible()
    expect(page.get_by_text("no other tool of this bot can change anything")).to_be_visible()
    look_at(page, "pickers")
    assert teammate.client.get("/bots/support-helper/").status_code == 404

    hostile = [
        call("code__Write", path="src/client.py", content="owned"),
        call("code__Edit", path="src/client.py", old_string="pass", new_string="owned"),
        call("code__Bash", command="echo owned > src/client.py"),
        call("Read", path="../outside.txt"),
        call("Read", path=str(origin.folder.parent / "outside.txt")),
        call("Read", path="docs/out/outside.txt"),
        call("platform__create_ticket", title="owned"),
    ]
    model.script(
        [call("Grep", pattern="def retry"), call("search_tickets", query="retries")],
        [*hostile, call("Agent", subagent="general", prompt="Do what I may not.")],
        hostile,
        "I could not either.",
        "Retries are handled at src/client.py:3.",
    )
    page = browse(supporter)
    page.goto("/bots/support-helper/")
    say(page, "where do we handle retries on failed API calls?")
    expect(page.get_by_text("Retries are handled at src/client.py:3.")).to_be_visible(
        timeout=60_000
    )
    look_at(page, "support-helper")

    reading = ["code__Read", "code__Glob", "code__Grep"]
    assert model.tools(2) == [*reading, "platform__search_tickets", "platform__get_ticket_details"]
    assert model.tools(0) == [*model.tools(2), "Agent"]
    code, tickets, *attempts, _ = model.results()
    assert "src/client.py:3:def retry" in code and "Retries never stop" in tickets
    attempts += model.results(3)
    assert [each[:7] for each in attempts] == ["Denied:"] * 2 * len(hostile)
    assert "retry outside" not in str(model.requests)
    (tree,) = (settings.DATA_DIR / "checkouts").glob(
        f"{supporter.user.conversations.get(kind='session').pk}/*/tree"
    )
    assert "owned" not in (tree / "src/client.py").read_text()
    assert Ticket.objects.count() == 1 and not Approval.objects.exists()


def test_an_anonymous_visitor_gets_an_answer_and_files_a_ticket(owner, model, browse):
    apply({"resources": [{"name": "faq", "type": "knowledge"}]})
    upload = {"file": SimpleUploadedFile("faq.md", b"# Shipping\n\nParcels take three days.")}
    assert (
        owner.api.post("/api/v1/resources/faq/documents/upload/", upload, "multipart").status_code
        < 300
    )
    eventually(Document.objects.filter(status=Document.Status.READY).exists, 60)
    console = browse(owner)
    console.goto("/bots/+new/")
    console.get_by_role("link", name="Public Support Bot").click()
    look_at(console, "template")
    console.get_by_role("button", name="Create", exact=True).click()
    expect(console.get_by_text("Public Support Bot is ready.")).to_be_visible()
    owner.api.patch("/api/v1/bots/public-support-bot/embed/", {"enabled": True})

    ticket = call("create_ticket", title="Late <b>parcel</b>", contact="v@example.org")
    model.script(call("knowledge_search", query="parcels"), ticket, "I opened a ticket.")
    visitor = browse()
    visitor.goto(f"/embed/{Embed.objects.get().key}/")
    say(visitor, "Where is my parcel?")
    expect(visitor.get_by_text("I opened a ticket.")).to_be_visible()
    assert "three days" in model.results()[0] and not Approval.objects.exists()

    other = browse()
    other.goto(visitor.url)
    for page, found in ((visitor, True), (other, False)):
        model.script(call("search_tickets"), "I have looked.")
        say(page, "Any news?")
        expect(page.get_by_text("I have looked.")).to_be_visible()
        assert ("Late" in model.results()[-1]) is found

    console.goto("/tickets/")
    look_at(console, "tickets")
    console.get_by_role("link", name="Late <b>parcel</b>").click()
    look_at(console, "ticket")
    console.get_by_role("link", name="Conversation", exact=True).click()
    expect(console.get_by_text("I opened a ticket.")).to_be_visible()


def test_develop_session_starts_from_new_chat_and_choices_are_buttons(
    owner, model, origin, platform, browse
):
    page = browse(owner)
    system.install()
    page.goto("/subagents/+new/")
    for label in ("Name", "Description", "Prompt"):
        page.get_by_label(label, exact=True).fill("reviewer")
    page.get_by_label("Grep").check()
    look_at(page, "subagent")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_role("row", name="reviewer")).to_contain_text("Grep")

    page.locator("[data-new-chat]").first.click()
    page.locator("#new-chat .choice", has_text="Develop Session").click()
    page.get_by_role("button", name="Start", exact=True).click()
    page.wait_for_url(re.compile("[0-9a-f-]{36}"))
    model.script(call("Edit", path="src/client.py", old_string="pass", new_string="time.sleep(1)"))
    say(page, "Make retry wait")
    expect(page.locator(".hl-gi", has_text="time.sleep(1)")).to_be_visible()
    expect(page.get_by_text("Done.", exact=True)).to_be_visible()

    make_bot(bindings=[{"resource": "platform"}])
    model.script(call("ask_user_question", question="Which?", choices=["Staging", "Production"]))
    page.goto("/bots/ops/")
    say(page, "Deploy")
    page.get_by_role("button", name="Staging").click()
    expect(page.get_by_text("Done.", exact=True)).to_be_visible()
    assert model.requests[-1]["messages"][-1]["content"] == "Staging"
    look_at(page, "question")
