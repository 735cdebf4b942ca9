"""A task as the chat shows it: the question, then text and tool calls in order."""

from collections.abc import Iterable
from typing import Any

from django.template.loader import render_to_string

from bots.history.models import Task
from bots.runtime.toolcalls import result_of


def blocks(task: Task) -> list[dict[str, Any]]:
    shown: list[dict[str, Any]] = []
    calls: dict[str, dict[str, Any]] = {}
    for row in task.messages.all():
        if row.role == "assistant":
            if text := row.neutral.text:
                shown.append({"id": row.pk, "text": text})
            for call in row.neutral.calls:
                shown.append({"call": call})
                calls[call.id] = shown[-1]
        elif row.role == "tool":
            result = result_of(row)
            calls[result.call_id].update(id=row.pk, result=result, state=row.state)
    return shown


def render(tasks: Iterable[Task]) -> list[dict[str, Any]]:
    return [
        {
            "type": "turn",
            "task": str(task.pk),
            "active": task.finished_at is None,
            "html": render_to_string("chat/_turn.html", {"task": task, "blocks": blocks(task)}),
        }
        for task in tasks
    ]
