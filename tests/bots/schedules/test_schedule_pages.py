from playwright.sync_api import expect

from bots.schedules.models import Firing, Schedule
from tests.support.browser import assert_accessible, shot
from tests.support.helpers import eventually


def test_schedule_is_previewed_saved_run_and_disabled(owner, bot, browse):
    page = browse(owner)
    page.goto("/bots/ops/schedules/")
    page.get_by_role("link", name="Add Scheduled Task").click()
    page.get_by_label("Name", exact=True).fill("Monthly report")
    page.get_by_label("Frequency").select_option("cron")
    page.get_by_label("Cron expression").fill("0 0 30 2 *")
    expect(page.locator("#preview")).to_contain_text("never fires")
    page.get_by_label("Frequency").select_option("monthly")
    expect(page.get_by_label("Cron expression")).to_be_hidden()
    page.get_by_label("Day of the month").fill("31")
    page.get_by_label("Timezone").fill("Asia/Shanghai")
    expect(page.locator("#preview")).to_contain_text("last day of every month (Asia/Shanghai)")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Say what the bot should do")).to_be_visible()
    page.get_by_label("Instruction").fill("Sum up the month's incidents.")
    page.get_by_label("Deliver the result to").select_option("inbox:@owner")
    assert_accessible(page)
    shot(page, "schedule-form")
    page.get_by_role("button", name="Save").click()

    page.get_by_role("button", name="Run now").click()
    eventually(lambda: Firing.objects.filter(status="completed").exists())
    page.reload()
    expect(page.get_by_text("Delivered", exact=True)).to_be_visible()
    assert_accessible(page)
    shot(page, "schedule-history")
    page.get_by_role("button", name="Disable").click()
    expect(page.get_by_role("button", name="Enable")).to_be_visible()
    assert_accessible(page)
    shot(page, "schedules")
    assert Schedule.objects.values_list("cron", "next_run_at").get() == ("0 9 L * *", None)
    page.get_by_role("link", name="Edit", exact=True).click()
    expect(page.get_by_label("Day of the month")).to_have_value("31")
