from datetime import timedelta

import pytest
from django.utils import timezone

from bots.history.models import DailyUsage, Task
from bots.spend import caps, ledger
from bots.spend.models import Meter, Reservation
from monstrum.core import loop, work
from monstrum.core.errors import Refused
from monstrum.core.money import to_nanos
from monstrum.inbox.models import Notice
from monstrum.providers import choice
from monstrum.providers.messages import Usage
from tests.support.cast import actions, apply, export, make_bot, settled
from tests.support.helpers import eventually
from tests.support.model import Chunks, Held, call, delta


def priced(model, input_price=0, output_price=100):
    """At the default, a thousand output tokens cost $0.10. The model keeps to its output limit."""
    models = [{"name": "scripted", "input_price": input_price, "output_price": output_price}]
    apply({"providers": [{"name": "local", "models": models}]})

    def answer(body):
        usage = {"prompt_tokens": 100, "completion_tokens": min(body["max_tokens"], 1000)}
        return Chunks(
            [0.02, delta(content="Done."), delta("stop"), {"choices": [], "usage": usage}]
        )

    model.default = answer


def total():
    return sum(Task.objects.values_list("cost", flat=True))


@pytest.mark.parametrize("level", ["bot", "workspace"])
def test_fifty_concurrent_tasks_spend_most_of_the_budget_and_no_more(owner, model, level):
    priced(model, input_price=1)
    bot = make_bot(max_output_tokens=3000, monthly_budget_usd=1 if level == "bot" else None)
    if level == "workspace":
        apply({"budget": {"monthly_usd": 1}})
    sent = [owner.submit(bot, launch="caller") for _ in range(50)]
    for task in sent:
        work.start("task", str(task.pk))
    done = [settled(task) for task in sent]
    assert to_nanos(0.8) <= total() <= to_nanos(1)
    assert (
        DailyUsage.objects.get().cost == total() == caps.spent(caps.of_bot(bot.workspace_id, bot))
    )
    assert not Reservation.objects.exists()
    assert set(Meter.objects.values_list("reserved", flat=True)) == {0}
    assert all("is used up" in task.error for task in done if task.status != "completed")
    assert min(request["max_tokens"] for request in model.requests) < 1000
    assert [notice.title[-9:] for notice in Notice.objects.order_by("id")] == [
        "80% spent",
        "s used up",
    ]


def test_run_that_is_blocked_only_by_reservations_waits(owner, model):
    priced(model)
    bot = make_bot(monthly_budget_usd=0.4, max_output_tokens=3000)
    model.script(held := Held("first"))
    first = owner.submit(bot)
    assert held.reached.wait(20)
    second = owner.submit(bot)
    eventually(lambda: "budget.waiting" in actions(second))
    held.release.set()
    assert [settled(task).status for task in (first, second)] == ["completed"] * 2
    assert model.requests[1]["max_tokens"] == 3000


def test_stopped_budget_refuses_tasks_until_it_is_raised_or_the_month_ends(
    owner, model, monkeypatch
):
    priced(model)
    bot = make_bot(monthly_budget_usd=0.1)
    owner.ask(bot)
    refused = owner.api.post("/api/v1/tasks/", {"bot": "ops", "instruction": "more"})
    assert (refused.status_code, "used up" in refused.json()["detail"]) == (409, True)
    bot = make_bot(monthly_budget_usd=0.2)
    assert owner.ask(bot).status == "completed"
    with pytest.raises(Refused):
        owner.submit(bot)
    later = timezone.now() + timedelta(days=32)
    monkeypatch.setattr(caps, "timezone", type("Clock", (), {"now": lambda: later}))
    assert owner.ask(bot).status == "completed"
    assert owner.api.get("/api/v1/inbox/").json()["results"][0]["kind"] == "budget"


def test_spend_from_before_a_budget_was_set_counts(owner, model):
    priced(model)
    owner.ask(make_bot())
    assert "used up" in owner.ask(make_bot(monthly_budget_usd=0.1)).error
    assert len(model.requests) == 1


def test_budget_that_is_set_during_a_run_stops_that_run(owner, model, tracker):
    priced(model)
    bot = make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])
    model.script(held := Held(call("search", query="a")))
    task = owner.submit(bot)
    assert held.reached.wait(20)
    make_bot(monthly_budget_usd=0.0001)
    held.release.set()
    assert "used up" in settled(task).error
    assert len(model.requests) == 1


def test_task_budget_stops_a_run_and_keeps_its_findings(owner, model, tracker):
    priced(model)
    model.usage, model.default = (
        {"prompt_tokens": 1, "completion_tokens": 100},
        call("search", query="clue"),
    )
    task = owner.ask(
        make_bot(task_budget_usd=0.02, bindings=[{"resource": "tracker", "operations": ["search"]}])
    )
    assert (task.cost, len(model.requests)) == (to_nanos(0.02), 2)
    assert "budget for one task" in task.error
    assert "found clue" in task.output


def test_delegated_work_counts_against_the_callers_budget(owner, model):
    priced(model)
    parent = owner.submit(make_bot("Boss", monthly_budget_usd=0.05), launch="caller")
    child = owner.ask(make_bot("Hand"), parent=parent)
    parent.refresh_from_db()
    assert parent.cost == child.cost == to_nanos(0.05)


def test_unpriced_model_under_a_budget_is_refused_with_the_way_to_price_it(owner, model):
    apply({"providers": [{"name": "local", "models": [{"name": "scripted"}]}]})
    assert owner.ask(make_bot()).status == "completed"
    assert "has no price. Enter its" in owner.ask(make_bot(monthly_budget_usd=5)).error
    assert len(model.requests) == 1


def test_abandoned_reservation_is_charged_in_full_and_only_once(owner, model):
    priced(model)
    bot = make_bot(monthly_budget_usd=1, max_output_tokens=3000)
    model.script(held := Held("late"))
    task = owner.submit(bot)
    assert held.reached.wait(20)
    Reservation.objects.update(lease_until=None)
    ledger.charge_abandoned()
    held.release.set()
    assert settled(task).cost == caps.spent(caps.of_bot(bot.workspace_id, bot)) == to_nanos(0.3)
    assert "budget.forfeited" in actions(task)


def test_calls_outside_tasks_are_paid_for_too(owner, model):
    apply({"budget": {"monthly_usd": 0.001}})
    chosen = choice.choose(owner.workspace.pk)

    async def embed():
        async with ledger.spending(owner.workspace.pk, chosen, 900) as hold:
            hold.usage = Usage(300)

    loop.call(embed())
    assert DailyUsage.objects.get().cost == to_nanos(0.0003)
    with pytest.raises(ledger.OverBudget):
        loop.call(embed())


def test_workspace_budget_in_console_api_and_manifest(owner, teammate):
    owner.client.post("/budgets/", {"monthly_usd": "12.50"})
    assert "monthly_usd: 12.5" in export()
    assert apply(export()).changes == []
    assert b"$12.50" in owner.client.get("/budgets/").content
    owner.api.patch("/api/v1/budgets/workspace/", {"monthly_usd": 3})
    assert owner.api.get("/api/v1/budgets/").json()["results"] == [
        {"bot": None, "limit_usd": 3, "spent_usd": 0}
    ]
    assert teammate.api.patch("/api/v1/budgets/workspace/", {"monthly_usd": 9}).status_code == 403
