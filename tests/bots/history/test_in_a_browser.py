import random
from datetime import timedelta

from django.utils import timezone
from playwright.sync_api import expect

from bots.history.models import DailyUsage, Task
from tests.support.browser import assert_accessible, shot
from tests.support.cast import apply, make_bot
from tests.support.model import Held, call


def look(page, name):
    assert_accessible(page)
    shot(page, name)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name


def test_a_task_is_followed_live_from_its_creation_through_an_approval(
    owner, model, tracker, browse
):
    binding = {"resource": "tracker", "operations": ["create_issue"], "approval": "always"}
    bot = make_bot(bindings=[binding], monthly_budget_usd=20)
    first = Held([call("create_issue", project="OPS", title="Disk full\u202e on web1"), call("rm")])
    last = Held("I opened **OPS-1**.")
    model.script(first, "The replica is healthy.", last)
    page = browse(owner)
    page.goto("/bots/ops/")
    page.get_by_role("link", name="Create task").click()
    page.get_by_label("Instruction").fill("File an issue about the full disk.")
    page.get_by_role("button", name="Start").click()

    request = page.locator('[data-action="model.request"]').last
    request.locator("summary").click()
    expect(request).to_contain_text("tracker__create_issue")
    expect(request).to_contain_text("File an issue about the full disk.")
    assert first.reached.wait(30)
    task = Task.objects.get()
    plan = [
        {"text": "Look at the disk", "status": "done"},
        {"text": "File it", "status": "running"},
    ]
    Task.objects.update(plan=plan)
    expect(page.locator('.plan [data-state="running"]')).to_have_text("Running: File it")
    first.release.set()
    expect(page.locator(".approval")).to_contain_text("Disk fullU+202E on web1")
    expect(page.locator('[data-action="tool.denied"]')).to_contain_text("Permission check")

    page.get_by_label("Note").fill("Go ahead.")
    owner.ask(make_bot("DBA"), "Check the replica.", parent=task, source="bot")
    page.locator(".delegated summary").click()
    expect(page.locator(".delegated")).to_contain_text("The replica is healthy.")
    expect(page.get_by_label("Note")).to_have_value("Go ahead.")
    expect(request).to_contain_text("System prompt")
    look(page, "task-waiting")
    other = browse(owner)
    other.goto("/approvals/")
    look(other, "approvals")

    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator('[data-action="approval.approved"]')).to_contain_text("Go ahead.")
    expect(page.locator('[data-action="tool.result"]')).to_contain_text("created OPS-1")
    last.release.set()
    expect(page.locator(".prose strong")).to_have_text("OPS-1")
    expect(page.locator(".page-header .pill")).to_have_text("Completed")
    expect(page.locator('[data-action="task.completed"]')).to_have_count(1)
    assert len(tracker.calls) == 1

    page.get_by_role("link", name="Audit entries").click()
    page.locator('.entry[data-action="tool.denied"] summary').click()
    look(page, "audit")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    exported = download.value.path().read_text()
    assert "created OPS-1" in exported and "provider.created" not in exported
    page.goto(f"/bots/{bot.slug}/history/")
    look(page, "history")


def test_figures_and_charts_fit_both_themes_and_a_phone(owner, model, browse):
    draw, today = random.Random(1).randint, timezone.now().date()
    for name in ("Ops", "DBA", "Support", "Release notes", "Triage", "Billing", "Docs"):
        bot = make_bot(name, monthly_budget_usd=20)
        DailyUsage.objects.bulk_create(
            DailyUsage(
                workspace_id=bot.workspace_id,
                bot_id=bot.pk,
                day=today - timedelta(days=ago),
                tokens=(tokens := draw(0, 900_000 // len(name))),
                cost=tokens * 3000,
                model_calls=tokens // 4000,
                tool_calls=tokens // 7000,
                denials=draw(0, 5) // 4,
            )
            for ago in range(30)
        )
    listed = [{"name": "gpt-4o"}, {"name": "private"}]
    apply(
        {
            "providers": [
                {**model.provider, "name": "gateway", "price_list": "openai", "models": listed}
            ]
        }
    )
    page = browse(owner)
    for name in ("dashboard", "bots/ops", "providers/gateway", "providers/+new"):
        page.goto(f"/{name}/")
        look(page, name.replace("/", "-"))
    page = browse(owner, viewport={"width": 390, "height": 800}, color_scheme="dark")
    for name in ("bots/ops", "audit", "dashboard"):
        page.goto(f"/{name}/")
        look(page, name.replace("/", "-") + "-phone")
    expect(page.get_by_role("img", name="by day and by bot")).to_have_count(3)
