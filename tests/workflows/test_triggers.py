import json
from datetime import UTC, datetime, timedelta

from django.test import Client
from standardwebhooks import Webhook

from bots.history.models import Task
from bots.runtime import conversations, runner, tasks
from monstrum.core import loop
from tests.support.cast import make_bot, person, settled
from tests.support.helpers import eventually
from tests.support.model import call
from tests.workflows.scenes import ask, come_due, decide, make_workflow, node, reach, value
from workflows.models import Run

GATE = node("ok", "approval", message="Go?")


def bind(mode, **more):
    return make_bot(workflows=[{"workflow": "flow", "mode": mode, "command": "deploy", **more}])


def ended(task):
    return loop.call(runner.wait(task, through_waiting=True))


def offered(model):
    return [name for name in model.tools() if "_flow_" in name]


def test_modes_decide_between_the_model_and_the_command(owner, model):
    make_workflow(value("say", "Deployed {{ input.service }}"), inputs=[{"name": "service"}])
    bot = bind("command")
    assert ended(owner.submit(bot, "/Deploy@opsbot web 1")).output == "Deployed web 1"
    assert "input.service: This field is required" in ended(owner.submit(bot, "/deploy")).error
    assert model.requests == []
    owner.ask(bot)
    assert offered(model) == []

    model.script(lambda body: call(offered(model)[0], service="db"), "It is out.")
    assert ended(owner.submit(bind("auto"), "/deploy web")).output == "It is out."
    assert model.results() == ["Deployed db"]
    owner.ask(bind("unbound"))
    assert offered(model) == []


def test_command_survives_the_next_message_and_reports_back(owner, model):
    make_workflow(GATE, value("say", "Deployed.", "ok"))
    bot = bind("command")
    chat = {"conversation": conversations.start(actor=owner.actor, bot=bot, source="chat")}
    command = owner.ask(bot, "/deploy", source="chat", **chat)
    owner.ask(bot, "Any news?", source="chat", **chat)
    assert settled(command).status == "cancelled"
    decide(owner, run := Run.objects.get())
    assert reach(run).status == "completed"
    report = settled(Task.objects.first())
    assert (report.conversation_id, report.source, report.output) == (
        command.conversation_id,
        "chat",
        "Deployed.",
    )
    assert len(model.requests) == 1


def test_cancelling_the_task_cancels_the_run(owner, model):
    make_workflow(GATE)
    tasks.cancel(actor=owner.actor, task=owner.ask(bind("command"), "/deploy"))
    assert reach(Run.objects.get()).status == "cancelled"


def test_workflow_lends_no_rights(teammate, model, tracker):
    make_bot(bindings=[{"resource": "tracker", "operations": ["search"]}])
    make_workflow(node("a", "tool", bot="ops", tool="tracker__search", arguments={"query": "x"}))
    bot = bind("both")
    assert "workflows.run" in ended(teammate.submit(bot, "/deploy")).error
    assert ended(teammate.submit(bot, "/deploy", stranger=True)).error.startswith("Denied")
    assert not Run.objects.exists()
    opened = bind("both", audience="everyone")
    assert "failed at a: Denied" in ended(teammate.submit(opened, "/deploy", stranger=True)).error
    assert tracker.calls == []
    member = person("member", "bots.view", "workflows.run")
    assert ended(member.submit(opened, "/deploy")).output == "found x"


def test_workflow_cannot_start_itself_through_a_bot(owner, bot, model):
    make_workflow(ask("again", "/deploy"))
    assert "cannot start itself" in ended(owner.submit(bind("both"), "/deploy")).error
    assert Run.objects.count() == 1


def test_model_cannot_give_a_command_through_a_schedule_of_its_own(owner, model):
    make_workflow(value("say", "Deployed."))
    bind("command")
    sneaky = {"name": "x", "cron": "@daily", "timezone": "UTC", "instruction": "/deploy"}
    model.script(call("create_schedule", **sneaky))
    owner.ask(make_bot(self_scheduling=True))
    come_due()
    assert "Only a person" in ended(Task.objects.get(source="schedule")).error


def test_webhook_needs_a_fresh_signature_starts_one_run_and_taints_it(owner, bot):
    make_workflow(ask("look", "Look into {{ input.alert }}"))
    hook = owner.api.post("/api/v1/workflows/flow/webhook/").data
    signer = Webhook(hook["webhook_secret"])

    def post(body, *, signed=None, age=timedelta(), key="m1"):
        moment = datetime.now(UTC) - age
        headers = {
            "webhook-id": key,
            "webhook-timestamp": str(int(moment.timestamp())),
            "webhook-signature": signer.sign(key, moment, signed or body),
        }
        return Client().post(hook["webhook_url"], body, "application/json", headers=headers)

    body = json.dumps({"alert": "disk\x00"})
    assert post(body, signed="{}").status_code == 401
    assert post(body, age=timedelta(hours=1)).status_code == 401
    assert Client().post(hook["webhook_url"], body, "application/json").status_code == 401
    assert post("[1]").status_code == post("{").status_code == 400
    assert post(body).json()["id"] == post(body).json()["id"]
    assert reach(Run.objects.get()).status == "completed"
    task = eventually(Task.objects.get)
    assert (task.tainted, task.user) == (True, owner.user)
    owner.api.patch("/api/v1/workflows/flow/", {"webhook_secret": ""})
    assert post(body, key="m2").status_code == 401
