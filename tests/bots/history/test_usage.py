from datetime import timedelta

from django.utils import timezone

from bots.history import charts, usage
from bots.history.models import DailyUsage
from bots.models import Bot
from tests.support.cast import make_bot
from tests.support.model import call


def spend(owner, bot_id, ago=0, **counts):
    day = timezone.now().date() - timedelta(days=ago)
    DailyUsage.objects.create(workspace_id=owner.workspace.pk, bot_id=bot_id, day=day, **counts)


def test_the_status_panel_has_every_figure(owner, outsider, model, tracker):
    binding = {"resource": "tracker", "operations": ["search"]}
    bot = make_bot(bindings=[binding], monthly_budget_usd=20)
    spend(owner, bot.pk, ago=40, cost=10**9, tokens=1000, denials=9)
    model.script([call("search", query="a"), call("search", query="b"), call("forbidden")])
    owner.ask(bot)
    counts = {"tokens": 220, "model_calls": 2, "tool_calls": 2, "denials": 1, "pass_rate": 66.6}
    assert owner.api.get("/api/v1/bots/ops/status/").json() == {
        "status": "running",
        "model": "local/scripted",
        "month": {"cost_usd": 0.00024, **counts},
        "daily_average_usd": 0.00024,
        "total_tokens": 1220,
        "monthly_budget_usd": 20,
        "budget_spent_usd": 0.00024,
    }
    page = owner.client.get("/bots/ops/").text
    for text in (
        "66.6%",
        "1 denied",
        "1,220",
        "$20.00",
        "0% used",
        "local/scripted",
        "/history/+new/",
    ):
        assert text in page
    assert "66.6%" in owner.client.get("/bots/ops/figures/").text
    assert outsider.api.get("/api/v1/bots/ops/status/").status_code == 404


def test_the_dashboard_counts_only_the_period_and_the_bots_one_may_see(owner, teammate, outsider):
    spend(owner, make_bot().pk, cost=2 * 10**9, tokens=10)
    spend(owner, make_bot().pk, ago=6, cost=10**9, denials=1)
    spend(owner, make_bot().pk, ago=7, cost=50 * 10**9)
    spend(owner, make_bot("Secret").pk, cost=4 * 10**9)
    spend(owner, 10**6, cost=5 * 10**8)
    Bot.objects.filter(name="Secret").update(restricted=True)

    def costs(who):
        figures = who.api.get("/api/v1/usage/?days=7").json()
        assert len(figures["days"]) == 7
        assert (
            sum(day["cost_usd"] for day in figures["days"].values()) == figures["total"]["cost_usd"]
        )
        return [(bot["name"], bot["total"]["cost_usd"]) for bot in figures["bots"]]

    assert costs(owner) == [("Secret", 4), ("Ops", 3), ("Deleted bots", 0.5)]
    assert (costs(teammate), costs(outsider)) == ([("Ops", 3)], [])
    assert "Secret" not in teammate.client.get("/dashboard/").text
    assert "Nothing ran in this period" in outsider.client.get("/dashboard/").text
    for days in ("0", "9999", "week"):
        assert owner.api.get(f"/api/v1/usage/?days={days}").status_code == 400


def test_bars_are_stacked_to_scale_and_small_bots_share_one(owner):
    for number in range(7):
        spend(owner, make_bot(f"Bot {number}").pk, tokens=10 - number)
    chart = charts.stacked(usage.period(owner.actor, 2), "tokens", "Tokens", str)
    assert (chart.total, chart.ticks) == ("49", ["60", "30", "0"])
    assert [round(bar.height * 0.6) for bar in chart.bars] == [10, 9, 8, 7, 6, 9]
    assert [round((100 - bar.y) * 0.6) for bar in chart.bars] == [10, 19, 27, 34, 40, 49]
    assert chart.bars[-1].label.endswith("Other bots: 9") and int(chart.bars[0].x) == 1
