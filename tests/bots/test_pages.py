from playwright.sync_api import expect

from bots import groups, system
from bots.models import Bot
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, make_bot
from tests.support.helpers import eventually


def drag(page, source, target, x=10):
    """Empty groups appear only once the drag has begun, so aim after that."""
    source.hover()
    page.mouse.down()
    box = source.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2 + 12, box["y"] + box["height"] / 2 + 6, steps=3)
    expect(page.locator(".moving")).to_be_attached()
    for _ in range(2):
        box = target.bounding_box()
        page.mouse.move(box["x"] + x, box["y"] + 8)
    page.mouse.up()


def test_list_is_arranged_by_mouse_and_keyboard(owner, teammate, model, browse):
    def saved(*expected):
        def now():
            return [
                (s.name, "".join(b.name[0] for b in s.bots)) for s in groups.by_group(owner.actor)
            ]

        eventually(lambda: now() == [*expected])

    make_bot("Alerts", group="Operations", icon="activity", color="red", description="Triage.")
    make_bot("Backups", group="Operations", icon="database", color="teal", restricted=True)
    make_bot("Concierge", icon="headset", color="pink", description="Answers new customers.")
    page = browse(owner)
    page.goto("/bots/")
    page.get_by_role("button", name="Manage Groups").click()
    page.get_by_label("New group").fill("Support")
    page.get_by_role("button", name="Create Group").click()
    expect(page.get_by_label("Name of Support")).to_be_visible()
    assert_accessible(page)
    shot(page, "groups")
    page.get_by_role("button", name="Done").click()
    support = page.locator('.bot-section[data-item="Support"]')
    expect(support).to_be_hidden()

    def card(slug):
        return page.locator(f'.link-card[data-item="{slug}"]')

    drag(page, card("concierge"), support.locator(".card-grid"))
    saved(("Operations", "AB"), ("Support", "C"))
    drag(page, card("backups"), card("alerts"))
    saved(("Operations", "BA"), ("Support", "C"))
    drag(page, support.locator("h2"), page.locator('.bot-section[data-item="Operations"]'))
    saved(("Support", "C"), ("Operations", "BA"))

    page.get_by_role("button", name="Move Backups").focus()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#moved")).to_have_text("Backups is number 1 in Support.")
    saved(("Support", "BC"), ("Operations", "A"))
    page.get_by_role("button", name="Move the group Support").press("ArrowDown")
    saved(("Operations", "A"), ("Support", "BC"))

    system.install()
    page.get_by_role("button", name="Pause Alerts").click()
    expect(page.get_by_role("button", name="Resume Alerts")).to_be_visible()
    assert_accessible(page)
    shot(page, "bots")
    page.get_by_label("Search bots").fill("customers")
    page.keyboard.press("Enter")
    expect(page.locator(".link-card")).to_have_count(1)
    expect(page.locator('#bot-list [draggable="true"]')).to_have_count(0)

    phone = browse(teammate, viewport={"width": 390, "height": 800}, color_scheme="dark")
    phone.goto("/bots/")
    expect(phone.get_by_text("Backups")).to_have_count(0)
    assert_accessible(phone)
    shot(phone, "bots-phone")


def test_clone_edit_roll_back_and_delete(owner, bot, browse):
    models = [{"name": "small"}, {"name": "large"}]
    second = {"name": "second", "kind": "openai-compatible", "base_url": "http://127.0.0.1:9/v1"}
    apply({"providers": [{**second, "models": models}]})
    switches = dict.fromkeys(["lock_model", "auto_memory", "self_scheduling", "read_only"], True)
    make_bot(model="unlisted", greeting="Hi", icon="bug", task_budget_usd=1.5, **switches)
    page = browse(owner)
    page.goto("/bots/")
    page.get_by_role("button", name="Clone Ops").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Ops (copy) is ready.")).to_be_visible()
    page.get_by_role("button", name="Save settings").click()
    expect(page.get_by_text("Settings saved.")).to_be_visible()
    assert Bot.objects.get(slug="ops-copy").version == 1  # The form loses nothing.

    page.get_by_label("LLM provider", exact=True).select_option("second")
    expect(page.locator("#id_model option")).to_have_text(
        ["The provider's first model", "small", "large"]
    )
    page.get_by_label("Model", exact=True).select_option("large")
    page.get_by_label("green", exact=True).check()
    page.get_by_label("role of owner").check()
    page.get_by_role("button", name="Save settings").click()
    expect(page.get_by_role("link", name="Version 2")).to_be_visible()
    clone = Bot.objects.get(slug="ops-copy")
    assert (clone.model, clone.color, clone.restricted) == ("large", "green", True)
    assert_accessible(page)
    shot(page, "settings")

    page.get_by_role("link", name="Version 2").click()
    assert_accessible(page)
    shot(page, "versions")
    page.get_by_role("link", name="Version 1").click()
    expect(page.get_by_text("-large")).to_be_visible()
    assert_accessible(page)
    shot(page, "version")
    page.get_by_role("button", name="Roll back").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Rolled back to version 1")).to_be_visible()

    page.goto("/bots/ops-copy/settings/")
    expect(page.get_by_label("Model", exact=True)).to_have_value("unlisted")
    page.get_by_role("button", name="Delete Bot").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Ops (copy) is deleted.")).to_be_visible()
