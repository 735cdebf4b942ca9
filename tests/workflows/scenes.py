"""Short ways to make and follow workflows and schedules."""

from django.utils import timezone

from bots.schedules import firing
from bots.schedules.models import Schedule
from monstrum.core import loop
from tests.support.cast import apply
from tests.support.helpers import eventually
from workflows import engine
from workflows.models import Run, Step, Workflow


def node(id, type, *after, **settings):
    return {"id": id, "type": type, "after": list(after), **settings}


def value(id, template, *after):
    return node(id, "transform", *after, value=template)


def ask(id, instruction, *after, **settings):
    return node(id, "bot", *after, bot="ops", instruction=instruction, **settings)


def make_workflow(*nodes, name="flow", **fields):
    apply({"workflows": [{"name": name, "status": "active", "nodes": list(nodes), **fields}]})
    return Workflow.objects.get(name=name)


def start(person, name="flow", **given):
    reply = person.api.post(f"/api/v1/workflows/{name}/runs/", {"input": given})
    assert reply.status_code == 202, reply.data
    return Run.objects.get(pk=reply.data["id"])


def reach(run, *statuses):
    """The run once it has one of these statuses; by default, once it is over."""
    statuses = statuses or ("completed", "failed", "cancelled")
    return eventually(lambda: Run.objects.filter(pk=run.pk, status__in=statuses).first(), 60)


def finish(person, name="flow", **given):
    return reach(start(person, name, **given))


def statuses(run):
    return dict(run.steps.values_list("node", "status"))


def decide(person, run, verb="approve", **body):
    step = eventually(lambda: run.steps.filter(type="approval").last())
    return person.api.post(f"/api/v1/workflow-runs/{run.pk}/steps/{step.pk}/{verb}/", body)


def let_time_pass(run):
    """Make every timer of a run at rest go off."""
    eventually(lambda: Run.objects.filter(pk=run.pk, lease_until=None, wake_at__gt=timezone.now()))
    Step.objects.filter(run=run).exclude(wake_at=None).update(wake_at=timezone.now())
    Run.objects.filter(pk=run.pk).update(wake_at=timezone.now())
    assert run.pk in engine.due()
    loop.call(engine.run(str(run.pk)))


def come_due():
    Schedule.objects.filter(enabled=True).update(next_run_at=timezone.now())
    loop.call(firing.dispatch())
