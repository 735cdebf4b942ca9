"""The task's plan, which the chat shows as a checklist. A later turn takes up the last one."""

from typing import Any

from django.db import transaction

from bots.history.models import Task
from bots.runtime import planning
from bots.tools import Output, RunContext, ToolError
from resources.types import BoundCall, Operation, arguments

_STEP = {"type": "string", "pattern": r"\S", "maxLength": planning.MAX_STEP_CHARACTERS}
_EARLIER_TURNS = 50

# They change nothing outside the run, so they count as read-only.
WRITE = Operation(
    "write_plan",
    "Write the plan that the user sees as a checklist. It replaces the last one.",
    arguments(
        ["steps"],
        steps={"type": "array", "items": _STEP, "minItems": 1, "maxItems": planning.MAX_STEPS},
    ),
    read_only=True,
)
EDIT = Operation(
    "edit_plan",
    "Change the status or the text of one step of the plan.",
    arguments(
        ["step"],
        step={"type": "integer", "minimum": 1, "description": "Its number."},
        status={"type": "string", "enum": ["pending", "running", "done", "skipped"]},
        text=_STEP,
    ),
    read_only=True,
)
READ = Operation("read_plan", "Read the plan, with each step's status.", arguments([]), True)


def _latest(context: RunContext) -> list[dict[str, Any]]:
    turns = Task.objects.filter(
        conversation=context.conversation_id, pk__lte=context.task_id, superseded=False
    )
    return next(filter(None, turns.values_list("plan", flat=True)[:_EARLIER_TURNS]), [])


def read(call: BoundCall) -> Output:
    steps = enumerate(_latest(call.context), 1)
    lines = [f"{number}. {step['text']} ({step['status']})" for number, step in steps]
    return Output("\n".join(lines) or "There is no plan yet.", tainted=False)


def write(call: BoundCall) -> Output:
    return _store(call, [{"text": text, "status": "pending"} for text in call.arguments["steps"]])


@transaction.atomic
def edit(call: BoundCall) -> Output:
    Task.objects.select_for_update(no_key=True).get(
        pk=str(call.context.task_id)
    )  # Calls run side by side.
    steps, changes = _latest(call.context), dict(call.arguments)
    number = int(changes.pop("step"))
    if number > len(steps):
        return Output(f"There is no step {number}: the plan has {len(steps)}.", True, False)
    steps[number - 1].update(changes)
    return _store(call, steps)


def _store(call: BoundCall, steps: list[dict[str, Any]]) -> Output:
    try:
        planning.report(call.context, steps)
    except ToolError as error:
        return Output(str(error), True, False)
    return read(call)
