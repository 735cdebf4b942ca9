"""How higher apps follow runs. Listeners are called inside the transaction that makes the change,
so a row that they write (a reply to deliver, memory to extract) commits with it or not at all.
Every turn passes through here: look at `task.source` or `task.origin` before touching the database.
"""

from collections.abc import Callable
from uuid import UUID

from bots.history.models import Approval, Conversation, Task
from monstrum.core import live
from monstrum.core.registry import Registry

task_finished = Registry[Callable[[Task], object]]()  # Completed, failed or cancelled.
approval_requested = Registry[Callable[[Approval], object]]()
approval_closed = Registry[Callable[[Approval], object]]()  # Approved, denied or expired.
conversation_ended = Registry[Callable[[Conversation], object]]()

# Every process that runs tasks listens here for {"type": "stop" | "replay", "task"}.
RUNS_TOPIC = "runs"


def topic(conversation_id: UUID | str) -> str:
    """A conversation's live topic. Its events:

    {"type": "changed", "task", "status"}          read the task and its messages again
    {"type": "delta", "task", "message", "text", "whole"}
        more text of the message being written, or with `whole`, all of it so far
    """
    return f"conversation.{conversation_id}"


def announce(task: Task) -> None:
    event = {"type": "changed", "task": str(task.pk), "status": str(task.status)}
    live.publish(topic(task.conversation_id), event)
