from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from django.db import connection
from django.utils import timezone

from bots.history.models import Approval, Task
from bots.schedules import firing
from bots.schedules.models import Firing, Schedule
from monstrum.core import loop, work
from monstrum.inbox.models import Notice
from tests.support.cast import apply, export, make_bot, person, settled
from tests.support.helpers import eventually
from tests.support.model import Held, Status, call
from tests.workflows.scenes import come_due, make_workflow, node, reach, value
from workflows.models import Run

CHECK = {"name": "Check", "cron": "0 9 * * *", "instruction": "Check the disks."}


def add(who, **fields):
    reply = who.api.post("/api/v1/schedules/", {"bot": "ops", **CHECK, **fields})
    assert reply.status_code == 201, reply.data
    return f"/api/v1/schedules/{reply.data['id']}/"


def history():
    eventually(lambda: not Firing.objects.filter(status="running").exists())
    return [*Firing.objects.order_by("id").values_list("status", "reason")]


def test_downtime_is_caught_up_once_and_the_result_delivered(owner, bot, model):
    url = add(owner, deliver_to="inbox:@owner")
    model.script("All fine.")
    Schedule.objects.update(next_run_at=timezone.now() - timedelta(days=30))
    loop.call(work.sweep())
    eventually(Firing.objects.exists)
    assert history() == [("completed", "")]
    assert Schedule.objects.get().next_run_at > timezone.now()
    task = Task.objects.get()
    assert (task.source, task.user, task.origin["schedule"]["name"]) == (
        "schedule",
        owner.user,
        "Check",
    )
    assert Notice.objects.get(user=owner.user).text == "All fine."
    assert owner.api.get(url + "history/").data["results"][0]["delivery_status"] == "delivered"


def test_dispatchers_at_the_same_moment_fire_each_once(model):
    make_bot(schedules=[{**CHECK, "name": f"s{n}"} for n in range(40)])
    Schedule.objects.update(next_run_at=timezone.now())

    def drain(_):
        while firing.fire_due():
            pass
        connection.close()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(drain, range(3)))
    assert (Firing.objects.count(), Task.objects.count()) == (40, 40)


def test_history_says_why_a_firing_was_skipped(owner, bot, model):
    add(owner)
    model.script(slow := Held("Done."))
    come_due()
    come_due()
    slow.release.set()
    history()
    make_bot(status="paused")
    come_due()
    make_bot(status="running", monthly_budget_usd=0)
    come_due()
    done, *skipped = history()
    assert done[0] == "completed"
    assert [(status, reason[:13]) for status, reason in skipped] == [
        ("skipped", "The previous "),
        ("skipped", "The bot is pa"),
        ("skipped", "Out of budget"),
    ]


def test_next_firing_expires_the_pending_approval(owner, model, tracker):
    make_bot(bindings=[{"resource": "tracker", "operations": ["search"], "approval": "always"}])
    add(owner)
    model.script(call("search", query="a"))
    come_due()
    assert settled(Task.objects.get()).status == "waiting"
    come_due()
    assert [status for status, _ in history()] == ["cancelled", "completed"]
    assert (Approval.objects.get().status, tracker.calls) == ("expired", [])


def test_repeated_failure_tells_the_owner_once(owner, bot, model):
    add(owner)
    model.default = Status(400)
    for _ in range(4):
        come_due()
        history()
    assert Notice.objects.get(kind="schedule.failing").user == owner.user


def test_failed_delivery_leaves_the_run_completed(owner, teammate, bot):
    url = add(owner, deliver_to="inbox:@teammate")
    teammate.user.delete()
    owner.api.post(url + "run/")
    history()
    (shown,) = owner.api.get(url + "history/").data["results"]
    assert (shown["status"], shown["delivery_status"], shown["manual"]) == (
        "completed",
        "failed",
        True,
    )


def test_it_runs_with_the_present_rights_of_whoever_last_wrote_it(owner, bot):
    writer = person("writer", "bots.view", "schedules.manage")
    url = add(owner)
    writer.api.patch(url, {"cron": "0 8 * * *"})
    assert owner.api.get(url).data["runs_as"] == "owner"
    writer.api.patch(url, {"instruction": "Something else."})
    writer.user.memberships.all().delete()
    come_due()
    ((status, reason),) = history()
    assert (status, "rights of writer" in reason, Task.objects.count()) == ("failed", True, 0)


def test_disabled_schedule_does_not_fire_and_others_cannot_see_it(owner, teammate, outsider, bot):
    url = add(owner, enabled=False)
    assert owner.api.get(url).data["next_run_at"] is None
    assert owner.api.patch(url, {"enabled": True}).data["next_run_at"]
    for other in (teammate, outsider):
        assert other.api.get(url).status_code == other.api.post(url + "run/").status_code == 404
    assert teammate.api.post("/api/v1/schedules/", {"bot": "ops", **CHECK}).status_code == 403
    assert owner.api.delete(url).status_code == 204


def test_workflow_target_gets_the_instruction_and_gives_way(owner, bot):
    make_workflow(value("say", "Got {{ input.text }}"))
    add(owner, workflow="FLOW", deliver_to="inbox:managers")
    come_due()
    assert history() == [("completed", "")]
    assert Notice.objects.get().text == "Got Check the disks."
    assert owner.api.delete("/api/v1/workflows/flow/").status_code == 409
    make_workflow(node("ok", "approval", message="Go?"))
    come_due()
    eventually(lambda: Notice.objects.filter(kind="workflow.approval").exists())
    come_due()
    assert [each.status for each in Firing.objects.all()[:2]] == ["running", "cancelled"]
    reach(Run.objects.first(), "waiting")


def test_export_applies_elsewhere_and_changes_nothing_here(model):
    apply({"workflows": [{"name": "flow"}]})
    fields = {"timezone": "Asia/Shanghai", "workflow": "flow", "deliver_to": "inbox:managers"}
    make_bot(schedules=[{**CHECK, **fields}])
    exported = export()
    assert apply(exported).changes == []
    apply(exported, "copy")
    assert Schedule.objects.filter(workspace__name="copy", **CHECK, **fields).exists()


def create(**fields):
    return call("create_schedule", **{**CHECK, "timezone": "UTC", **fields})


def test_self_scheduling_tools_exist_only_for_members_with_the_switch_on(teammate, model):
    model.script(create())
    teammate.ask(make_bot())
    assert (model.tools(), Schedule.objects.count()) == ([], 0)
    teammate.ask(bot := make_bot(self_scheduling=True), stranger=True)
    assert model.tools() == []
    model.script(create(), "Made.")
    teammate.ask(bot)
    come_due()
    assert (history(), model.tools()) == ([("completed", "")], [])
    assert Task.objects.get(source="schedule").user == teammate.user
    assert "Check the disks" not in export()


def test_self_scheduling_is_bounded_and_kept_per_person(owner, teammate, model):
    bot = make_bot(self_scheduling=True)
    model.script(create(cron="*/5 * * * *"), [create(name=f"s{n}") for n in range(11)])
    teammate.ask(bot)
    assert "at least 15 minutes" in model.results()[0]
    assert Schedule.objects.count() == 10
    name = Schedule.objects.first().name
    for who, listed, left in ((owner, False, 10), (teammate, True, 9)):
        model.script(call("list_schedules"), call("delete_schedule", name=name))
        who.ask(bot)
        assert (f"{name}:" in model.results()[0], Schedule.objects.count()) == (listed, left)


def test_self_made_schedule_keeps_the_taint_of_its_conversation(owner, model):
    model.script(create())
    task = owner.ask(make_bot(self_scheduling=True), tainted=True)
    assert task.status == "waiting"
    owner.api.post(f"/api/v1/approvals/{Approval.objects.get().pk}/approve/")
    schedule = eventually(Schedule.objects.first)
    owner.api.patch(f"/api/v1/schedules/{schedule.pk}/", {"instruction": "Check the disks!"})
    come_due()
    assert settled(task).status == "completed"
    assert settled(Task.objects.get(source="schedule")).tainted
