"""Reads a task's entries of the audit log as a story."""

from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from bots.history import access
from bots.history.models import Message, Task
from monstrum.audit.models import Entry
from monstrum.core.actor import Actor

MAX_MESSAGES = 200

_TITLES = {
    "task.created": "Task started",
    "task.waiting": "Waiting",
    "task.superseded": "Answer replaced",
    "model.failed": "Model call failed",
    "tool.allowed": "Tool call allowed",
    "tool.denied": "Tool call denied",
    "tool.held": "Tool call held for approval",
    "approval.approved": "Approved",
    "approval.denied": "Not approved",
    "approval.extended": "Allowed for the conversation",
    "context.summarised": "Earlier messages summarised",
    "budget.waiting": "Waiting for budget",
}
# Keys that `history/_events.html` draws, or that only tie one record to another.
_DRAWN = {
    *("instruction", "text", "reasoning", "reason", "error", "note", "arguments", "runs_as"),
    *("plan", "calls", "usage", "cost", "ms", "purpose", "finish", "is_error", "source"),
    *("system", "tools", "messages", "last_message", "max_output_tokens", "through"),
    *("call", "message", "approval", "resource", "operation", "audience", "tainted"),
}
_SOURCES = {
    "chat": "the web chat",
    "api": "the API",
    "console": "the console",
    "openai": "the OpenAI-compatible endpoint",
    "mcp": "the MCP endpoint",
    "retry": "a retry",
    "gateway": "the channel",
    "embed": "the embedded chat",
    "schedule": "the schedule",
    "workflow": "the workflow",
    "bot": "delegation",
    "memory": "memory extraction",
}


@dataclass(frozen=True)
class Event:
    entry: Entry

    @property
    def title(self) -> str:
        action = self.entry.action
        return _TITLES.get(action) or action.replace(".", " ").replace("_", " ").capitalize()

    @property
    def rest(self) -> dict[str, Any]:
        """What the page has no special place for. For an action it does not know, everything."""
        return {k: v for k, v in self.entry.data.items() if k not in _DRAWN and v not in (None, {})}


def trigger(task: Task) -> str:
    """Such as "the schedule Morning check"."""
    facts = task.origin.get(task.source)
    name = facts.get("name", "") if isinstance(facts, dict) else ""
    return f"{_SOURCES.get(task.source, task.source)} {name}".strip()


def descendants(actor: Actor, task: Task) -> list[tuple[int, Task]]:
    """(depth, task) for all that it delegated, depth first. One query for each level."""
    children: dict[Any, list[Task]] = {}
    level = [task.pk]
    while level:
        rows = access.visible_tasks(actor).filter(parent__in=level, internal=False)
        # Asked to sort, SQLite walks all the workspace's tasks instead of the index of parents.
        found = sorted(rows.order_by(), key=lambda child: child.pk)
        level = [child.pk for child in found]
        for child in found:
            children.setdefault(child.parent_id, []).append(child)

    def under(parent: Task, depth: int) -> list[tuple[int, Task]]:
        own = children.get(parent.pk, ())
        return [each for child in own for each in [(depth, child), *under(child, depth + 1)]]

    return under(task, 0)


def request_of(task: Task, entry: Entry) -> dict[str, Any]:
    """What a `model.request` sent. The entry holds no copy: it refers to stored messages, and
    repeats the system prompt only when that has changed."""
    run = access.timeline(task).filter(action="model.request", id__lte=entry.pk).order_by("-id")
    prompt = next((each.data for each in run if "system" in each.data or each.erasure), {})
    related = Entry.objects.filter(task_id__in=task.conversation.tasks.values("pk"))
    earlier = related.filter(id__lt=entry.pk).order_by("-id")

    rows: QuerySet[Message] = task.conversation.messages.none()
    if last := entry.data.get("last_message"):
        since = related.filter(action="task.superseded", id__gt=entry.pk).values("task_id")
        replaced = task.conversation.tasks.filter(superseded=True).exclude(pk__in=since)
        rows = task.conversation.messages.filter(pk__lte=last)
        rows = rows.exclude(task__in=replaced.exclude(pk=task.pk))
    summary = ""
    if cut := earlier.filter(action="context.summarised", erasure="").first():
        rows = rows.filter(pk__gt=cut.data["through"])
        written = earlier.filter(
            action="model.response", task_id=cut.task_id, id__lt=cut.pk
        ).first()
        summary = written.data.get("text", "") if written else ""
    newest = list(rows.order_by("-id")[:MAX_MESSAGES])
    return {
        "system": prompt.get("system", ""),
        "tools": prompt.get("tools", []),
        "summary": summary,
        "left_out": rows.count() - len(newest),
        "messages": [
            {"id": row.pk, "role": row.role, "parts": [_shown(part) for part in row.parts]}
            for row in reversed(newest)
        ],
    }


def _shown(part: dict[str, Any]) -> dict[str, Any]:
    """Without vendors' signatures and the bytes of images."""
    return {key: value for key, value in part.items() if key not in ("extra", "data")}
