"""Work that a scoped token starts never gains the other rights of its account."""

import pytest
from rest_framework.test import APIClient

from bots.history.models import Task
from bots.models import Bot
from bots.schedules.models import Firing, Schedule
from monstrum.workspaces.services import create_token
from tests.support.cast import apply, make_bot, settled
from tests.support.model import call
from tests.workflows.scenes import ask, come_due, decide, make_workflow, node, reach, value
from workflows.models import Run

DAILY = {"name": "Daily", "cron": "@daily", "timezone": "UTC", "instruction": "Look."}


def scoped(person, *scopes):
    data = {"name": " ".join(scopes), "scopes": [*scopes]}
    secret = create_token(actor=person.actor, user=person.user, data=data)
    return APIClient(headers={"Authorization": f"Bearer {secret}"})


def send(api, instruction):
    reply = api.post("/api/v1/tasks/", {"bot": "ops", "instruction": instruction})
    return settled(Task.objects.get(pk=reply.data["id"]))


def close(slug):
    """From now on the superuser can use it, but not through a token that only views bots."""
    Bot.objects.filter(slug=slug).update(restricted=True)


def test_command_needs_the_scope_to_run_workflows(owner, model):
    make_workflow(value("say", "Deployed."))
    make_bot(workflows=[{"workflow": "flow", "mode": "command", "command": "deploy"}])
    assert "workflows.run" in send(scoped(owner, "bots.view"), "/deploy").error
    assert not Run.objects.exists()
    send(scoped(owner, "bots.view", "workflows.run"), "/deploy")
    assert reach(Run.objects.get()).output == "Deployed."


def test_later_nodes_keep_the_scopes(owner, bot, model):
    make_workflow(node("ok", "approval", message="Go?"), ask("a", "A", "ok"))
    scoped(owner, "bots.view", "workflows.run").post("/api/v1/workflows/flow/runs/")
    close("ops")
    decide(owner, run := Run.objects.get())
    assert (reach(run).error, model.requests) == ("a: owner may not use the bot ops.", [])


def test_delegation_keeps_the_scopes(owner, model):
    resource = {"name": "dba", "type": "bot", "config": {"bot": "dba"}}
    apply({"bots": [{"name": "DBA"}], "resources": [resource]})
    make_bot(bindings=[{"resource": "dba"}])
    close("dba")
    model.script(call("bot_delegate", instruction="Look."), "It is closed.")
    send(scoped(owner, "bots.view"), "Ask the DBA.")
    assert "not open to whoever started" in model.results()[0]
    assert Task.objects.count() == 1


@pytest.mark.parametrize("by_the_bot", [False, True])
def test_schedule_keeps_the_scopes_until_someone_takes_it_over(owner, model, by_the_bot):
    make_bot(self_scheduling=True)
    if by_the_bot:
        model.script(call("create_schedule", **DAILY))
        send(scoped(owner, "bots.view"), "Look daily.")
    else:
        api = scoped(owner, "bots.view", "schedules.manage")
        api.post("/api/v1/schedules/", {"bot": "ops", **DAILY})
    close("ops")
    come_due()
    assert Firing.objects.get().reason == "owner may no longer use this bot."
    owner.api.patch(f"/api/v1/schedules/{Schedule.objects.get().pk}/", {"instruction": "See."})
    come_due()
    assert settled(Task.objects.get(source="schedule")).status == "completed"


def test_narrow_token_can_stop_a_wider_schedule_but_not_start_it(owner, bot):
    made = owner.api.post("/api/v1/schedules/", {"bot": "ops", **DAILY})
    api, url = scoped(owner, "bots.view"), f"/api/v1/schedules/{made.data['id']}/"
    assert api.post(f"{url}run/").status_code == 403
    assert api.patch(url, {"enabled": False}).status_code == 200
    assert api.patch(url, {"enabled": True}).status_code == 403
    assert not Firing.objects.exists()
    manager = scoped(owner, "bots.view", "schedules.manage")
    assert manager.patch(url, {"enabled": True}).status_code == 200


def test_narrow_token_retries_only_runs_within_its_scopes(owner):
    make_workflow(value("say", "{{ input.missing }}"))
    api = scoped(owner, "workflows.run")
    for starter, status in ((owner.api, 403), (api, 202)):
        run = reach(Run(pk=starter.post("/api/v1/workflows/flow/runs/").data["id"]))
        assert api.post(f"/api/v1/workflow-runs/{run.pk}/retry/").status_code == status
        reach(run)
