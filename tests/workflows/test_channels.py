from bots.schedules.models import Schedule
from tests.gateways.conftest import fake, platform  # noqa: F401
from tests.gateways.fakes.base import ADA
from tests.gateways.scene import on, quiet
from tests.support.cast import make_bot
from tests.support.helpers import eventually
from tests.workflows.scenes import come_due, decide, make_workflow, node, reach, value
from workflows.models import Run


@on("slack-webhook", "telegram-polling")
def test_command_and_schedule_answer_in_a_channel(platform, model, owner):  # noqa: F811
    make_workflow(
        node("ok", "approval", message="Go?"), value("say", "Out: {{ input.text }}", "ok")
    )
    make_bot(workflows=[{"workflow": "flow", "mode": "command", "command": "deploy"}])
    platform.say("/deploy web")
    run = reach(eventually(Run.objects.first), "waiting")
    quiet()
    platform.say("any news?")
    assert platform.replies(1) == ["Done."]
    decide(owner, run)
    assert platform.replies(2) == ["Done.", "Out: web"]
    assert len(model.requests) == 1

    address = f"gateway:ops/main/{platform.chat(ADA)}"
    check = {"name": "Check", "cron": "@daily", "instruction": "Look.", "deliver_to": address}
    make_bot(schedules=[check])
    come_due()
    assert platform.replies(3)[-1].split() == ["Check", "Done."]
    quiet()
    history = owner.api.get(f"/api/v1/schedules/{Schedule.objects.get().pk}/history/")
    assert history.data["results"][0]["delivery_status"] == "delivered"
