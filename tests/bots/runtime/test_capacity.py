from bots.history.models import Task
from bots.runtime import capacity
from tests.support.cast import make_bot, settled
from tests.support.helpers import eventually
from tests.support.model import Held


def test_busy_bot_queues_then_gets_429_and_starves_nobody(owner, model, settings):
    settings.MAX_RUNS, settings.MAX_QUEUED = 10, 5
    busy, quiet, held = make_bot("Busy"), make_bot("Quiet"), Held("Done.")
    model.default = lambda body: held if "Busy" in body["messages"][0]["content"] else "At once."
    sent = [owner.submit(busy) for _ in range(14)]
    eventually(lambda: len(model.requests) == 9 and len(capacity._lines.get(busy.pk, ())) == 5)
    refused = owner.api.post("/api/v1/tasks/", {"bot": "busy", "instruction": "more"})
    assert (refused.status_code, refused["Retry-After"]) == (429, "5")
    assert owner.ask(quiet).output == "At once."
    assert Task.objects.filter(status="pending").count() == 5
    held.release.set()
    assert {settled(task).status for task in sent} == {"completed"}
