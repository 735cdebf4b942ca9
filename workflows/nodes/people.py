"""The nodes that involve people."""

from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from bots.schedules import delivery
from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.inbox.services import notify
from workflows.models import Step
from workflows.nodes.base import (
    ERROR,
    Context,
    Done,
    Failure,
    Node,
    NodeType,
    Pick,
    RetriedSchema,
    Template,
    TimedRetriedSchema,
)


class ApprovalSchema(TimedRetriedSchema):
    message = Template(label="Question", placeholder="Deploy {{ input.text }}?")


class Approval(NodeType):
    key, label, icon = "approval", "Approval", "user-check"
    hint = "Waits for a person. A denial with no way connected fails the run."
    schema = ApprovalSchema
    ports = ("approved", "denied", ERROR)

    def outputs(self, node: Node) -> Iterable[str]:
        return ("approved", "by", "note")

    def start(self, context: Context) -> None:
        run, step = context.run, context.step
        step.input, step.status = context.values.text(context.node["message"]), Step.Status.WAITING
        step.wake_at = step.wake_at or timezone.now() + timedelta(seconds=settings.APPROVAL_SECONDS)
        notify(
            run.workspace_id,
            "workflow.approval",
            f"The workflow {run.name} needs an approval",
            step.input,
            permission="approvals.decide",
            url=run.get_absolute_url(),
        )

    def time_is_up(self, step: Step) -> Done:
        raise Failure("Nobody decided in time.")


class NotifySchema(RetriedSchema):
    to = Pick("destinations", label="Send to")
    message = Template()


class Notify(NodeType):
    key, label, icon = "notify", "Notify", "bell"
    hint = "Sends a message to a channel or an inbox."
    schema = NotifySchema

    def check_references(self, actor: Actor, node: Node) -> None:
        with at("to"):
            delivery.check(actor, node["to"])

    def start(self, context: Context) -> Done:
        step = context.step
        step.input = text = context.values.text(context.node["message"])
        if not text.strip():
            raise Failure("The message is empty.", final=True)
        workspace_id = context.actor.workspace_id  # Someone who has left sends nothing more.
        address = context.node["to"]
        delivery.send(workspace_id, address, text, key=step.delivery_key, tainted=step.tainted)
        return Done(text)
