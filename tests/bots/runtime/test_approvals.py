import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from bots.history.models import Approval, Conversation
from bots.runtime import approvals, capacity, conversations
from monstrum.core.errors import Refused
from resources.models import Binding
from tests.support.cast import make_bot, person, settled
from tests.support.model import Chunks, call, delta

CREATE = call("create_issue", project="OPS")


def gated(**binding):
    return make_bot(
        bindings=[
            {"resource": "tracker", "operations": ["create_issue"], "approval": "always", **binding}
        ]
    )


def decide(who, approve=True, **options):
    return approvals.decide(
        actor=who.actor, approval=Approval.objects.first(), approve=approve, **options
    )


def test_call_runs_exactly_once_and_only_after_approval(owner, teammate, model, tracker):
    function = {"name": "tracker__create_issue", "arguments": '{"project": "OPS"}'}
    model.script(
        Chunks(
            [delta(tool_calls=[{"function": function, "extra_content": {"k": "v"}}]), delta("stop")]
        )
    )
    task = teammate.ask(gated())
    assert (task.status, task.lease_until, tracker.calls) == ("waiting", None, [])
    with pytest.raises(PermissionDenied):
        decide(teammate)
    decide(owner)
    with pytest.raises(Refused, match="already approved"):
        decide(owner)
    assert settled(task).status == "completed"
    assert tracker.calls == [("create_issue", "OPS")]
    assert model.requests[-1]["messages"][2]["tool_calls"][0]["extra_content"] == {"k": "v"}


def test_denial_and_expiry_reach_the_model(owner, model, tracker):
    model.script(CREATE, CREATE)
    task = owner.ask(gated())
    decide(owner, approve=False, note="Not on a Friday.")
    assert settled(task).status == "waiting"
    Approval.objects.update(expires_at=timezone.now())
    approvals.expire_overdue()
    assert settled(task).status == "completed"
    assert ["Friday" in model.results()[0], "in time" in model.results()[1], tracker.calls] == [
        True,
        True,
        [],
    ]


def test_grants_are_checked_again_when_the_approval_is_used(owner, model, tracker):
    model.script(CREATE)
    task = owner.ask(gated())
    Binding.objects.all().delete()
    decide(owner)
    assert (settled(task).status, tracker.calls) == ("completed", [])


def test_taint_that_arrives_while_a_task_is_claimed_counts(owner, model, tracker, monkeypatch):
    def take(slot, task, take=capacity.Slot.take):
        Conversation.objects.update(tainted=True)
        return take(slot, task)

    monkeypatch.setattr(capacity.Slot, "take", take)
    bot = gated(approval="when_tainted")
    conversation = conversations.start(actor=owner.actor, bot=bot, source="chat")
    model.script(CREATE)
    assert (owner.ask(bot, conversation=conversation).status, tracker.calls) == ("waiting", [])


def test_requesters_next_message_expires_the_request(owner, model, tracker):
    bot = gated()
    conversation = conversations.start(actor=owner.actor, bot=bot, source="chat")
    model.script(CREATE)
    first = owner.ask(bot, conversation=conversation)
    assert owner.ask(bot, "never mind", conversation=conversation).status == "completed"
    assert (settled(first).status, Approval.objects.get().status) == ("cancelled", "expired")
    assert model.results()[0].startswith("Not run")


def test_tool_can_be_allowed_for_one_conversation_only(owner, model, tracker):
    model.script(CREATE, CREATE, "Done.", CREATE)
    task = owner.ask(bot := gated())
    decide(owner, for_conversation=True)
    assert (settled(task).status, len(tracker.calls)) == ("completed", 2)
    assert owner.ask(bot).status == "waiting"


def test_binding_can_forbid_approving_ones_own_request(owner, model, tracker):
    model.script(CREATE)
    task = owner.ask(gated(forbid_self_approval=True))
    with pytest.raises(PermissionDenied, match="your own"):
        decide(owner)
    decide(person("approver", "bots.view", "approvals.decide"))
    assert settled(task).status == "completed"
