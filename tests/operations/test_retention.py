from datetime import timedelta

from django.core.management import call_command
from django.utils import timezone

from bots.history.models import DailyUsage, Message, Task
from monstrum.audit.models import Entry
from tests.workflows.scenes import finish, make_workflow, node, reach, start, value
from workflows.models import Run, Step


def test_old_content_goes_and_the_chain_still_verifies(owner, bot, monkeypatch):
    long_ago = timezone.now() - timedelta(days=40)
    with monkeypatch.context() as patch:
        patch.setattr(timezone, "now", lambda: long_ago)
        old = owner.ask(bot, "an old secret")
    type(old.conversation).objects.update(last_active_at=long_ago)
    new = owner.ask(bot, "recent")
    call_command("prune", "--days", "30")
    assert [*Task.objects.all()] == [new]
    assert "old secret" not in repr([*Entry.objects.values(), *Message.objects.values()])
    assert Entry.objects.filter(task_id=old.pk).count() == 4
    assert DailyUsage.objects.count() == 2
    call_command("audit", "verify")


def test_old_workflow_runs_go_unless_they_still_wait(owner):
    make_workflow(node("nap", "wait", seconds=3600), name="slow")
    make_workflow(value("say", "{{ input.text }}"))
    old, new = finish(owner, text="old"), finish(owner, text="new")
    waiting = reach(start(owner, "slow"), "waiting")
    long_ago = timezone.now() - timedelta(days=40)
    Run.objects.update(created_at=long_ago)
    Run.objects.filter(pk=old.pk).update(finished_at=long_ago)
    call_command("prune", "--days", "30")
    assert {*Run.objects.all()} == {step.run for step in Step.objects.all()} == {new, waiting}
