"""What starts a run besides a person: a bot's tool, a slash command, a schedule and a webhook."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any
from uuid import UUID

import msgspec
from django.core.exceptions import PermissionDenied
from django.db import transaction
from rest_framework.exceptions import Throttled

from bots.history.models import Task
from bots.models import Bot
from bots.schedules.models import Schedule
from bots.schedules.senders import Sender
from bots.schedules.targets import OVERTAKEN, awaits_approval
from bots.tools import (
    Arguments,
    Call,
    Denied,
    Grant,
    Match,
    Offer,
    Output,
    RunContext,
    Suspend,
    Tool,
    alias,
)
from monstrum.core import limits, work
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.errors import Invalid, Refused, describe
from monstrum.core.prepared import Param, Select
from monstrum.core.secrets import UnreadableSecret, unseal
from workflows import access, engine, reporting, runs, shapes
from workflows.models import Binding, Run, Workflow

WEBHOOKS_A_MINUTE = 600
_COMMAND = re.compile(r"/([\w-]+)(?:@\w+)?(?:\s+(.*))?", re.S)  # Telegram writes /deploy@mybot.


def _typed(context: RunContext) -> bool:
    return context.mode == "tool" and context.instruction.lstrip().startswith("/")


def _by_model(context: RunContext) -> bool:
    """Whether a model may have written the instruction."""
    if context.source == "schedule":
        return not context.origin["schedule"]["by_member"]
    return context.source == "workflow"


class WorkflowGrant(Grant):
    def __init__(self, binding: Binding) -> None:
        self.binding, self.audience = binding, binding.audience
        self.label = f"the binding to the workflow {binding.workflow}"

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> Match:
        if self.binding.mode == Binding.Mode.COMMAND and _typed(context) and _by_model(context):
            raise Denied("Only a person can give this command.")
        # Like delegating: the run inherits the taint, and its own calls ask where they must.
        return Match(vouched=True)

    async def execute(self, call: Call) -> Output:
        try:
            await db(self._start, call)
        except (Invalid, Refused) as error:
            return Output(describe(error), is_error=True, tainted=False)
        raise Suspend

    @transaction.atomic
    def _start(self, call: Call) -> None:
        context = call.context
        workflow = Workflow.objects.get(pk=self.binding.workflow_id)
        # Locked, so that cancelling the task either comes first or finds the run.
        caller = Task.objects.select_for_update(no_key=True).filter(finished_at=None)
        wanted = caller.filter(pk__in=[context.task_id]).first()
        if wanted and not workflow.runs.filter(key=str(call.id)).exists():
            sender = Sender.behind(context)
            run = runs.start(
                sender.actor(context.workspace_id, "bot"),
                sender,
                workflow,
                call.arguments,
                trigger="command" if _typed(context) else "bot",
                key=str(call.id),
                caller_id=context.task_id,
                call_id=call.id,
            )
            work.wake(engine.JOB, run.pk)


class LateResult(Grant):
    label = "the command that started the workflow"
    audience = "everyone"

    async def execute(self, call: Call) -> Output:
        run = await db(Run.objects.get, pk=call.context.origin[reporting.REPORT])
        return reporting.outcome(run)


_LATE = Tool(reporting.REPORT_TOOL, "workflows", "result", "", {}, read_only=True, internal=True)
_TEXT = {"name": "text", "type": "text", "required": True, "description": "What it is about."}


def _tool(workflow: Workflow, *, direct: bool) -> Tool:
    schema = shapes.json_schema(workflow.inputs or [_TEXT])
    return Tool(
        # A dot is in no plain alias, so no resource's tool can have this name.
        alias("workflow.", workflow.name),
        "workflows",
        workflow.name,
        f"Run the workflow {workflow} and get its result. {workflow.description}".strip(),
        {**schema, "required": []} if direct else schema,  # `runs.start` reads a command's words.
        repeatable=True,
    )


def _compile(bindings: list[Binding]) -> dict[str, Any]:
    found: dict[str, Any] = {"agent": {}, "tool": {}, "commands": {}}
    for binding in bindings:
        grants = [WorkflowGrant(binding)]
        tool = _tool(binding.workflow, direct=True)
        found["tool"][tool.name] = Offer(tool, grants)
        found["commands"][binding.command] = tool.name
        if binding.mode != Binding.Mode.COMMAND:
            found["agent"][tool.name] = Offer(_tool(binding.workflow, direct=False), grants)
    return found


_bound = Select(
    lambda: (
        Binding.objects.filter(
            bot=Param("bot"),
            workflow__workspace=Param("workspace"),
            workflow__status=Workflow.Status.ACTIVE,
        )
        .select_related("workflow")
        .defer("workflow__nodes", "workflow__sender", "workflow__webhook_secret")
    )
).derive(_compile)


def offers(context: RunContext) -> Mapping[str, Offer]:
    if context.mode == "tool" and reporting.REPORT in context.origin:
        return {_LATE.name: Offer(_LATE, [LateResult()])}
    return _bound(bot=context.bot.pk, workspace=context.workspace_id)[context.mode]


def command(actor: Actor, bot: Bot, text: str) -> tuple[str, Arguments] | None:
    if match := _COMMAND.fullmatch(text):
        commands = _bound(bot=bot.pk, workspace=actor.workspace_id)["commands"]
        if tool := commands.get(match[1].lower()):
            return tool, {"text": match[2] or ""}
    return None


class ScheduleTarget:
    job = engine.JOB
    page = "workflow-run"

    def names(self, actor: Actor) -> Iterable[str]:
        return access.visible_workflows(actor).values_list("name", flat=True)

    def start(self, schedule: Schedule, sender: Sender, actor: Actor) -> UUID:
        workflow = Workflow.objects.get(workspace=schedule.workspace_id, name=schedule.workflow)
        given = {"text": schedule.instruction}
        return runs.start(actor, sender, workflow, given, trigger="schedule").pk

    def give_way(self, started: UUID, actor: Actor) -> bool:
        if not (run := Run.objects.filter(pk=started, finished_at=None).first()):
            return True
        steps = [*run.steps.filter(finished_at=None).values_list("type", "task")]
        asks = any(kind == "approval" for kind, _ in steps)
        asks = asks or awaits_approval(task for _, task in steps if task)
        return asks and runs.abort(actor, run, OVERTAKEN)


def from_webhook(workflow_id: int, body: bytes, headers: Mapping[str, str]) -> Run:
    """Start a run from a Standard Webhooks request. A repeated `webhook-id` gives the same run."""
    from standardwebhooks import Webhook, WebhookVerificationError

    rows = Workflow.objects.exclude(webhook_secret="")
    try:
        workflow = rows.get(pk=workflow_id)
        secret = unseal(workflow.webhook_secret, workflow.owner)
        Webhook(secret).verify(body, dict(headers), json_parse=False)
    except (Workflow.DoesNotExist, UnreadableSecret, WebhookVerificationError):
        raise PermissionDenied("The signature is missing, wrong or too old.") from None
    try:
        given = msgspec.json.decode(body.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        raise Invalid("The body must be a JSON object.") from None
    key = hashlib.sha256(headers["webhook-id"].encode()).hexdigest()
    with transaction.atomic():
        workflow = rows.select_for_update(no_key=True).get(pk=workflow_id)
        if run := workflow.runs.filter(key=key).first():
            return run
        if not limits.allow(f"workflow webhook {workflow_id}", WEBHOOKS_A_MINUTE, 60):
            raise Throttled(60)
        sender = replace(Sender(**workflow.sender), tainted=True)
        actor = sender.actor(workflow.workspace_id, "webhook")
        run = runs.start(actor, sender, workflow, given, trigger="webhook", key=key)
        work.wake(engine.JOB, run.pk)
    return run
