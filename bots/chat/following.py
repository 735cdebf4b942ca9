"""What one open page has been shown of a conversation, so that it is sent only what changed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import UUIDField

from bots.chat import pieces, transcript
from bots.chat.pieces import Piece
from bots.history.models import Approval, Conversation, Message, Task
from bots.runtime import approvals
from monstrum.core.actor import Actor
from monstrum.core.prepared import Param, Select

Frame = dict[str, Any]

_task_id = Param("task", UUIDField())
_task = Select(
    lambda: Task.objects.filter(
        pk=_task_id, conversation=Param("conversation", UUIDField()), internal=False
    ).order_by()
)
_progress = Select(
    lambda: (
        Task.objects.filter(pk=_task_id)
        .order_by()
        .values("status", "output", "error", "plan", "tokens", "finished_at", "superseded")
    )
)
_answer = Select(
    lambda: Message.objects.filter(task=_task_id, pk__gt=Param("after", UUIDField())).exclude(
        role="user"
    )
)


@dataclass
class _Turn:
    """An unfinished task."""

    task: Task
    sent: dict[str, Piece] = field(default_factory=dict)
    settled: UUID = field(default=UUID(int=0))  # Messages up to here will not change again.
    starting: bool = False
    may_ask: bool = False  # Whether it is worth looking for approvals.


class Follower:
    """Its methods read the database and return frames for the socket."""

    def __init__(self, conversation: Conversation, actor: Actor, *, details: bool) -> None:
        self.conversation, self.actor, self.details = conversation, actor, details
        self.active: dict[str, _Turn] = {}
        self.noted = UUID(int=0)

    def page(self, before: UUID | None = None) -> Frame:
        found = transcript.page(self.conversation, before)
        if before is None:
            self.active.clear()
            self.noted = found.turns[0].pk if found.turns else self.noted
        turns = [
            self._frame(turn.pk, [pieces.said(turn)])
            if isinstance(turn, Message)
            else self._draw(_Turn(turn, may_ask=True), found.answers[turn.pk])
            for turn in found.turns
        ]
        return {"type": "page", "latest": not before, "earlier": found.earlier, "turns": turns}

    def notes(self) -> list[Frame]:
        """New messages that no task wrote, such as the opener or a report."""
        rows = list(transcript.notes(self.conversation).filter(pk__gt=self.noted))
        self.noted = rows[-1].pk if rows else self.noted
        return [self._frame(row.pk, [pieces.said(row)]) for row in rows]

    def submitted(self, task: Task) -> Frame:
        starting = task.mode == Task.Mode.AGENT and not self.active
        return self._draw(_Turn(task, starting=starting), [])

    def expected(self, task_id: str, status: str) -> bool:
        """Whether this event only says that a task has begun, which the page shows already."""
        if not ((turn := self.active.get(task_id)) and turn.starting):
            return False
        turn.starting = status == Task.Status.PENDING
        return True

    def changed(self, task_id: str, *, asks: bool = False) -> Frame | None:
        if turn := self.active.get(task_id):
            before = turn.task.status
            for values in _progress(task=task_id):
                vars(turn.task).update(values)
        elif found := _task(task=task_id, conversation=self.conversation.pk):
            before, turn = "", _Turn(found[0])
        else:
            return None
        if turn.task.superseded:
            self.active.pop(task_id, None)
            return {"type": "removed", "turn": task_id}
        turn.may_ask |= asks
        frame = self._draw(turn, _answer(task=task_id, after=turn.settled))
        return frame if frame["html"] or frame["gone"] or turn.task.status != before else None

    def _draw(self, turn: _Turn, rows: list[Message]) -> Frame:
        task, key, first = turn.task, str(turn.task.pk), not turn.sent
        ahead = any(k < key and each.task.status != "waiting" for k, each in self.active.items())
        now = list(pieces.answer(task, rows, details=self.details, live=True))
        held = (Message.State.ASKING, Message.State.WAITING)
        turn.may_ask |= any(row.state in held for row in rows)
        if self.details and turn.may_ask and not task.finished_at:
            now += self._approvals(task)
        queued = ahead and task.status == Task.Status.PENDING
        now.append(pieces.footer(task, details=self.details, queued=queued))

        news = [piece for piece in now if turn.sent.get(piece["key"]) != piece]
        current = {piece["key"]: piece for piece in now}
        gone = [k for k, was in turn.sent.items() if was["kind"] == "approval" and k not in current]
        turn.sent = current
        if not any(row.state in pieces.UNSETTLED for row in rows):
            turn.settled = max((row.pk for row in rows), default=turn.settled)
        if task.finished_at:
            self.active.pop(key, None)
        else:
            self.active[key] = turn
        if first:
            news.insert(0, pieces.question(task, linked=self.details))
        return {**self._frame(task.pk, news), "gone": gone, "status": task.status}

    def _frame(self, turn_id: UUID, news: list[Piece]) -> Frame:
        return {"type": "turn", "turn": turn_id, "html": "".join(map(pieces.render, news))}

    def _approvals(self, task: Task) -> Iterator[Piece]:
        """Those that the task waits for, also through the tasks that it delegated."""
        family = generation = [task.pk]
        unfinished = Task.objects.filter(finished_at=None).values_list("pk", flat=True)
        while generation := list(unfinished.filter(parent__in=generation)):
            family = [*family, *generation]
        pending = approvals.visible_approvals(self.actor).filter(
            task__in=family, status=Approval.Status.PENDING
        )
        for row in pending.select_related("task"):
            yield pieces.approval(
                row,
                can_decide=self.actor.can("approvals.decide"),
                why_not=approvals.why_not(self.actor, row),
                delegated=row.task_id != task.pk,
            )
