"""A transcript as the chat shows it: turns, each made of pieces.

A piece is plain data, drawn by `chat/pieces/<kind>.html`, and a turn shows its pieces in the order
of their keys. Without `details`, which strangers do not get, pieces hold only what was said.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any
from uuid import UUID

from django.template import Context, Engine, Template
from django.utils.safestring import SafeString

from bots.chat import attachments
from bots.history.models import Approval, Message, Task
from bots.runtime.toolcalls import result_of
from monstrum.core.registry import Registry
from monstrum.core.text import shorten
from monstrum.providers.messages import Image, ToolCall

Piece = dict[str, Any]
PLAN_TOOL = "update_plan"  # The checklist shows what these calls did.
UNSETTLED = (Message.State.ASKING, Message.State.STARTED, Message.State.WAITING)

# HTML to draw with a tool call in the console, such as a diff. It gets the call and its result's
# row, and returns "" for a call that is not its own. A click on `data-say="text"` sends that text
# as a message, and htmx attributes work.
call_views = Registry[Callable[[Task, ToolCall, Message], SafeString | str]]()


def render(piece: Piece) -> SafeString:
    return _template(piece["kind"]).render(Context(piece))


@cache
def _template(kind: str) -> Template:
    return Engine.get_default().get_template(f"chat/pieces/{kind}.html")


def message_key(message_id: UUID | str) -> str:
    return f"2-{message_id}"


def question(task: Task, *, linked: bool = False) -> Piece:
    files = [
        {"name": attachments.name_of(part), "image": linked and isinstance(part, Image)}
        for part in (attachments.of_task(task) if task.source != "embed" else ())
    ]
    piece = {"kind": "question", "key": "0", "text": task.instruction, "files": files}
    return {**piece, "conversation": task.conversation_id, "task": task.pk} if linked else piece


def said(row: Message) -> Piece:
    kind = "question" if row.role == "user" else "text"
    return {"kind": kind, "key": message_key(row.pk), "text": row.neutral.text}


def answer(task: Task, rows: Iterable[Message], *, details: bool, live: bool) -> Iterator[Piece]:
    """What the bot said and did. `rows` start with a message of the assistant's."""
    if details and task.plan:
        yield {"kind": "plan", "key": "1", "steps": task.plan, "over": bool(task.finished_at)}
    calls: dict[str, ToolCall] = {}
    for row in rows:
        if row.role == "assistant":
            calls = {call.id: call for call in row.neutral.calls}
            if row.neutral.text.strip():
                yield said(row)
        elif details and row.role == "tool":
            call = calls[result_of(row).call_id]
            if not (task.plan and call.name == PLAN_TOOL):
                yield _call(task, call, row, live)
    if task.mode == Task.Mode.TOOL and task.status == Task.Status.COMPLETED:
        # A command has no model to word its answer: its output is the tool's own.
        yield {"kind": "text", "key": "3", "text": task.output if details else "Done."}
    if problem := task.error if details else _vague_problem(task):
        yield {"kind": "problem", "key": "5", "text": problem, "failed": task.status == "failed"}


def approval(row: Approval, *, can_decide: bool, why_not: str, delegated: bool) -> Piece:
    shown = ("id", "resource", "operation", "arguments", "reason", "waivable")
    return {
        **{name: getattr(row, name) for name in shown},
        "kind": "approval",
        "key": f"4-{row.pk}",
        "delegate": row.task.bot_name if delegated else "",
        "can_decide": can_decide,
        "why_not": why_not,
    }


def footer(task: Task, *, details: bool, queued: bool) -> Piece:
    doing = "Waiting" if task.status == Task.Status.WAITING else "Queued" if queued else "Working"
    piece: Piece = {"kind": "footer", "key": "6", "doing": "" if task.finished_at else doing}
    if details:
        piece.update(task=task.pk, tokens=task.finished_at and task.tokens and f"{task.tokens:,}")
    return piece


def _call(task: Task, call: ToolCall, row: Message, live: bool) -> Piece:
    result, unsettled = result_of(row), row.state in UNSETTLED
    if unsettled and task.finished_at:
        state = "interrupted"
    elif unsettled:
        state = "running" if row.state == Message.State.STARTED else "waiting"
    else:
        state = "denied" if row.state == "denied" else "failed" if result.is_error else "done"
    piece = {
        "kind": "call",
        "key": message_key(row.pk),
        "name": call.name,
        "gist": shorten(" ".join(map(str, call.arguments.values())), 400)[:120],
        "arguments": call.arguments,
        "state": state,
        "result": "" if state in ("running", "waiting") else result.text,
    }
    if live:
        piece["views"] = [html for view in call_views.values() if (html := view(task, call, row))]
        if not piece["views"]:
            piece["data"] = {name: value for name, value in row.data.items() if name != "tainted"}
    return piece


def _vague_problem(task: Task) -> str:
    if task.status == Task.Status.FAILED:
        return "This message could not be answered."
    return "Stopped." if task.status == Task.Status.CANCELLED else ""
