"""The chat, a share link and the embed, in Chromium."""

import pytest
from aiohttp import web
from playwright.sync_api import expect

from bots import system
from bots.chat import transcript
from bots.history.models import Conversation, Task
from monstrum.workspaces.models import Workspace
from tests.bots.chat.client import PNG
from tests.support.browser import assert_accessible, shot
from tests.support.cast import make_bot
from tests.support.helpers import WebApp
from tests.support.model import Held, call

CLIPBOARD = {"permissions": ["clipboard-read", "clipboard-write"]}


def look(page, name):
    assert_accessible(page)
    shot(page, name)


def write(page, text):
    box = page.get_by_label("Message", exact=True)
    box.fill(text)
    box.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.fixture
def site():
    """Another site, on a second loopback origin. It serves `site.html` and lists what is asked."""

    async def serve(request):
        made.asked.append(request.path)
        return web.Response(text=made.html, content_type="text/html")

    app = web.Application()
    app.router.add_get("/{path:.*}", serve)
    made = WebApp(app)
    made.asked, made.html = [], ""
    yield made
    made.close()


def test_chat_from_the_dialog_to_a_shared_link(browse, owner, two_models, site, monkeypatch):
    system.install()
    Workspace.objects.create(name="research")
    make_bot(description="Watches the web servers.", greeting="What shall I **check**?")
    page = browse(owner, **CLIPBOARD)
    page.goto("/chat/")
    page.locator("#sidebar").get_by_role("button", name="New Chat").click()
    page.locator("#new-chat").get_by_role("button", name="default").click()
    expect(page.locator("#new-chat .choice").first).to_contain_text("Regular Chat")
    look(page, "new-chat")
    page.reload()
    page.locator("#sidebar").get_by_role("button", name="New Chat").click()  # It is remembered.
    page.locator("#new-chat").get_by_role("button", name="Ops").click()
    expect(page.locator(".chat-opening strong")).to_have_text("check")

    box = page.get_by_label("Message", exact=True)
    box.fill("磁盘")
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    page.get_by_label("Model", exact=True).select_option("other")
    rest = f"this:\n\n```sh\ndf -h / # root\n```\n\n![chart]({site.url}/pixel.png)"
    two_models.script(held := Held(rest, first="## Disks\n\nRun "), "Nice picture.", "A blue dot.")
    write(page, "How full are the disks?")
    expect(page.locator(".draft h2")).to_have_text("Disks")
    assert [task.instruction for task in Task.objects.all()] == ["How full are the disks?"]
    expect(page.locator("#chat-sidebar")).to_contain_text("How full are the disks?")

    box.fill("half a thought")
    page.reload()
    expect(page.locator(".draft .tail")).to_have_text("Run")
    expect(box).to_have_value("half a thought")
    expect(page.get_by_label("Model", exact=True)).to_have_value("other")
    write(page, "Never mind")
    button(page, "Withdraw").click()
    expect(page.get_by_text("Stopped by owner.")).to_be_visible()
    page.get_by_label("Files to attach").set_input_files(
        [{"name": "dot.png", "mimeType": "image/png", "buffer": PNG + bytes(4_000_000)}]
    )
    write(page, "And this?")
    expect(page.get_by_text("Queued")).to_be_visible()
    look(page, "chat-streaming")
    held.release.set()
    expect(page.get_by_text("Nice picture.")).to_be_visible()
    expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)
    expect(page.locator(".prose .hl-c1")).to_have_text("# root")
    button(page, "Copy the code").click()
    assert page.evaluate("navigator.clipboard.readText()") == "df -h / # root"
    button(page, "Regenerate").click()
    expect(page.get_by_text("A blue dot.")).to_be_visible()
    expect(page.get_by_text("Nice picture.")).to_have_count(0)
    assert {request["model"] for request in two_models.requests} == {"other"}
    button(page, "More").click()
    page.get_by_label("Title").fill("Disk space")
    button(page, "Rename").click()
    expect(page.locator("h1")).to_have_text("Disk space")
    expect(page.get_by_text("A blue dot.")).to_be_visible()
    look(page, "chat-page")

    page.get_by_role("link", name="Share").click()
    button(page, "Create link").click()
    look(page, "share")
    link = page.locator("[data-share]").get_attribute("href")
    (stranger := browse()).goto(link)
    expect(stranger.get_by_text("A blue dot.")).to_be_visible()
    expect(stranger.get_by_text("Never mind")).to_have_count(0)
    look(stranger, "shared")
    button(page, "Revoke").click()
    button(page, "Confirm").click()
    expect(page.get_by_text("No shared links")).to_be_visible()
    assert stranger.reload().status == 404
    assert site.asked == []

    monkeypatch.setattr(transcript, "PAGE_TURNS", 2)
    page.goto(f"/chat/{Conversation.objects.get().pk}/")
    button(page, "Show earlier messages").click()
    expect(page.locator(".question")).to_have_text(
        ["How full are the disks?", "Never mind", "And this?"]
    )

    page.goto("/chat/?q=blue")
    expect(page.locator("tbody tr")).to_have_count(1)
    look(page, "conversations")


def test_locked_model_plan_inline_approval_and_a_dropped_socket(browse, owner, two_models, tracker):
    binding = {"resource": "tracker", "operations": ["create_issue"], "approval": "always"}
    make_bot(lock_model=True, reasoning_mode="planning", bindings=[binding])
    page = browse(owner, color_scheme="dark")
    page.add_init_script(
        "WebSocket = class extends WebSocket { constructor(url) { super(url); window.last = this } }"
    )
    page.goto("/bots/ops/")
    for name in ("Provider", "Model"):
        expect(page.get_by_label(name, exact=True)).to_be_disabled()
        expect(page.get_by_label(name, exact=True)).to_have_attribute(
            "title", f"{name} locked by bot"
        )

    steps = [{"text": "File it", "status": "done"}, {"text": "Report", "status": "running"}]
    held = Held("never", first="Filed as ")
    two_models.script(
        "1. File it\n2. Report",
        call("create_issue", project="OPS", title="Disk is full"),
        call("update_plan", steps=steps),
        held,
    )
    write(page, "File an issue")
    expect(page.locator(".approval")).to_contain_text("Disk is full")
    expect(page.locator('.chat-plan [data-status="pending"]')).to_have_count(2)
    look(page, "approval")
    assert not tracker.calls
    button(page, "Approve").click()
    expect(page.locator(".chat-plan [aria-current]")).to_contain_text("Report")
    expect(page.locator(".approval")).to_have_count(0)
    assert tracker.calls == [("create_issue", "OPS")]

    expect(page.locator(".draft")).to_have_text("Filed as")
    page.evaluate("document.querySelector('.draft').remove(), last.close()")
    expect(page.locator(".draft")).to_have_text("Filed as")
    button(page, "Stop").click()
    expect(page.locator(".prose:not(.draft)")).to_have_text("Filed as")
    page.set_viewport_size({"width": 390, "height": 800})
    look(page, "overview-phone")
    button(page, "End Session").click()
    expect(page.get_by_text("Ask Ops something")).to_be_visible()
    assert Conversation.objects.get().ended_at


def test_embed_on_a_second_origin(browse, chromium, owner, model, tracker, site):
    binding = {"resource": "tracker", "operations": ["search"], "audience": "everyone"}
    make_bot(bindings=[binding], greeting="Hello! Ask about our service.")
    origin = site.url.replace("127.0.0.1", "localhost")  # Another site, not just another port.
    page = browse(owner)
    page.goto("/bots/ops/embed/")
    expect(page.locator("[data-exposure]")).to_contain_text("search")
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Preview as a visitor").click()
    write(opened.value, "Testing")
    expect(opened.value.get_by_text("Done.")).to_be_visible()
    look(opened.value, "embed-preview")
    page.get_by_label("Let visitors chat").check()
    page.get_by_label("Allowed origins").fill(origin)
    button(page, "Save").click()
    expect(page.locator("[data-snippet]")).to_have_count(2)
    script, frame = page.locator("[data-snippet]").all_inner_texts()
    look(page, "embed-tab")

    site.html = f"<!doctype html><title>Shop</title><h1>A shop</h1>{script}"
    visitor = browse()
    model.script(call("search", query="hours"), "We open at **nine**.")
    visitor.goto(origin)
    button(visitor, "Chat with Ops").click()
    chat = visitor.frame_locator("iframe")
    write(chat, "When do you open?")
    expect(chat.locator("strong")).to_have_text("nine")
    expect(chat.locator(".tool-call, a")).to_have_count(0)
    shot(visitor, "embed")
    visitor.reload()
    button(visitor, "Chat with Ops").click()
    expect(chat.locator("strong")).to_have_text("nine")
    assert visitor.context.cookies() == []
    button(chat, "New conversation").click()
    expect(chat.locator("strong")).to_have_count(0)

    site.html = frame
    with chromium.new_context() as context:
        elsewhere = context.new_page()
        with elsewhere.expect_console_message(lambda line: "frame-ancestors" in line.text):
            elsewhere.goto(site.url)
