"""Planning and adaptive modes.

A model call with no tools writes the plan first. The model then reports progress with a tool, which
in adaptive mode may also rewrite the steps. There, a failed call has the plan written again.
"""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from django.db import transaction

from bots.history.models import Task
from bots.models import Bot
from bots.prompts.templates import template_for
from bots.runtime import hooks
from bots.runtime.state import Run
from bots.tools import Call, Grant, Offer, Output, RunContext, Tool, ToolError
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.providers import messages as m

MAX_STEPS = 20
MAX_STEP_CHARACTERS = 300
_STEP = re.compile(r"^[ \t]*(?:\d+[.)、]|[-*•])[ \t]*(\S.*)$", re.M)
_ASK_FOR_PLAN = (
    "Do not act or answer yet. Reply only with the steps that are still to do, as a short numbered "
    "list. If the request needs no steps, reply NONE."
)
_TOOL = Tool(
    name="update_plan",
    resource="plan",
    operation="update_plan",
    description="Report the whole plan, with each step's status. Call it beside your other calls.",
    schema={
        "type": "object",
        "required": ["steps"],
        "properties": {
            "steps": {
                "type": "array",
                "maxItems": MAX_STEPS,
                "items": {
                    "type": "object",
                    "required": ["text", "status"],
                    "properties": {
                        "text": {"type": "string", "maxLength": MAX_STEP_CHARACTERS},
                        "status": {
                            "type": "string",
                            "enum": ["pending", "running", "done", "skipped"],
                        },
                    },
                },
            }
        },
    },
    read_only=True,
    internal=True,
)


class _OwnPlan(Grant):
    label = "the bot's reasoning mode"
    audience = "everyone"
    approval = "never"
    trusted = True

    async def execute(self, call: Call) -> Output:
        await db(report, call.context, call.arguments["steps"])
        return Output("The plan is updated.")


OFFERS = {_TOOL.name: Offer(_TOOL, [_OwnPlan()])}


def applies(context: RunContext) -> bool:
    return context.bot.reasoning_mode != Bot.Mode.REACTIVE and context.mode == Task.Mode.AGENT


def offers(context: RunContext) -> Mapping[str, Offer]:
    return OFFERS if applies(context) else {}


def prompt_section(context: RunContext) -> str:
    return (
        template_for(context.bot, context.workspace_id, context.bot.reasoning_mode)
        if applies(context)
        else ""
    )


def is_due(run: Run) -> bool:
    if not applies(run.context) or run.planned_at == run.task.iterations:
        return False
    if run.task.iterations == 0:
        return not run.task.plan
    results = takewhile(lambda row: row.role == "tool", reversed(run.transcript))
    failed = any(getattr(row.neutral.parts[0], "is_error", False) for row in results)
    return failed and run.context.bot.reasoning_mode == Bot.Mode.ADAPTIVE


def request(ordinary: m.Request) -> m.Request:
    return m.Request(
        system=f"{ordinary.system}\n\n{_ASK_FOR_PLAN}",
        messages=ordinary.messages,
        max_output_tokens=ordinary.max_output_tokens,
        temperature=ordinary.temperature,
    )


def store(run: Run, text: str) -> None:
    """Take the steps from a planning reply. Finished steps stay; a reply with none changes nothing."""
    run.planned_at = run.task.iterations
    run.task.refresh_from_db(fields=["plan"])
    if steps := _STEP.findall(text):
        done = [step for step in run.task.plan if step["status"] == "done"]
        new = [{"text": step.strip()[:MAX_STEP_CHARACTERS], "status": "pending"} for step in steps]
        run.update(plan=(done + new)[:MAX_STEPS])
        run.log("plan.updated", plan=run.task.plan)


def for_prompt(run: Run) -> str:
    """The plan as it was last written, so that ticking a step leaves the prompt's start alone."""
    steps = [f"{n}. {step['text']} ({step['status']})" for n, step in enumerate(run.task.plan, 1)]
    return "\n".join(["## Your plan", *steps]) if steps else ""


@transaction.atomic
def report(context: RunContext, steps: list[dict[str, Any]]) -> None:
    task = Task.objects.select_for_update(no_key=True).get(pk=str(context.task_id))
    plan = [{"text": step["text"], "status": step["status"]} for step in steps]
    if task.plan and context.bot.reasoning_mode == Bot.Mode.PLANNING:
        if len(plan) != len(task.plan):
            raise ToolError(
                f"The plan is fixed. Report the status of exactly its {len(task.plan)} steps."
            )
        plan = [{**old, "status": new["status"]} for old, new in zip(task.plan, plan, strict=True)]
    Task.objects.filter(pk=task.pk).update(plan=plan)
    actor = Actor(task.workspace_id, task.bot_name, "bot", task.user_id)
    audit.record(actor, "plan.updated", "", {"plan": plan}, bot_id=task.bot_id, task_id=task.pk)
    hooks.announce(task)
