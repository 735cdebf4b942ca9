import pytest

from bots.history.models import Task
from tests.support.cast import make_bot, settled
from tests.support.model import Status


def test_task_runs_in_a_fresh_context_and_shows_its_timeline(owner, model, bot):
    for _ in range(2):
        created = owner.api.post(
            "/api/v1/tasks/", {"bot": "ops", "instruction": "Check the disks."}
        )
        settled(Task.objects.get(pk=created.json()["id"]))
    assert created.status_code == 202
    assert [len(request["messages"]) for request in model.requests] == [2, 2]
    task = owner.api.get("/api/v1/tasks/?bot=ops").json()["results"][0]
    assert (task["status"], task["output"], task["tokens"], task["cost_usd"]) == (
        "completed",
        "Done.",
        110,
        0.00012,
    )
    assert (
        owner.api.get(f"/api/v1/tasks/{task['id']}/events/").json()["results"][-1]["action"]
        == "task.completed"
    )


def test_failed_task_can_be_retried(owner, model, bot):
    model.script(Status(400))
    again = owner.api.post(f"/api/v1/tasks/{owner.ask(bot, 'once more').pk}/retry/").json()
    assert settled(Task.objects.get(pk=again["id"], instruction="once more")).status == "completed"
    assert owner.api.post(f"/api/v1/tasks/{again['id']}/retry/").status_code == 409


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"bot": "ops", "instruction": "x"}, 409),
        ({"bot": "no", "instruction": "x"}, 404),
        ({"bot": "ops"}, 400),
        ([], 400),
    ],
)
def test_refusals(owner, body, status):
    make_bot(status="paused")
    assert owner.api.post("/api/v1/tasks/", body).status_code == status


def test_others_tasks_answer_like_missing_ones(owner, teammate, outsider, bot):
    task = owner.ask(bot)
    missing = teammate.api.get(f"/api/v1/tasks/{task.conversation_id}/")
    for other in (teammate, outsider):
        assert other.api.get(f"/api/v1/tasks/{task.pk}/").json() == missing.json()
        assert other.api.get("/api/v1/tasks/").json()["results"] == []
        assert other.client.get(f"/tasks/{task.pk}/").status_code == 404
    assert (
        outsider.api.post("/api/v1/tasks/", {"bot": "ops", "instruction": "x"}).status_code == 404
    )
