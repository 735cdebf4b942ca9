"""The steps of one run in memory, as the engine reads and writes them inside its transactions."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from django.db.models import CharField, UUIDField
from django.utils import timezone

from bots.schedules.senders import Sender
from monstrum.audit import log as audit
from monstrum.core import prepared
from monstrum.core.actor import Actor
from monstrum.core.prepared import Param, Select
from monstrum.core.text import storable, storable_json
from workflows import graph
from workflows.models import OUTSIDE, Run, Step

Status = Step.Status
OPEN = (Status.RUNNING, Status.WAITING)
_CHANGING = (
    *("status", "port", "error", "tainted", "tries", "task_id"),
    *("wake_at", "retrying", "items", "begun", "finished_at"),
)
_OF_TASK = ("status", "output", "error", "finished_at", "conversation__tainted")


class Mark(NamedTuple):
    """All that the nodes after a step need to know of it, without its data."""

    status: str
    port: str
    tainted: bool


_run = Param("run", UUIDField())
_marks = Select(
    lambda: (
        Step.objects.filter(run=_run, closed=False)
        .order_by()
        .values_list("node", "item", *Mark._fields)
    )
)
_open = Select(
    lambda: (
        Step.objects.filter(run=_run, finished_at=None)
        .select_related("task__conversation")
        .only(*_CHANGING, "run", "node", "type", "item", *(f"task__{name}" for name in _OF_TASK))
    )
)
_data = Select(
    lambda: Step.objects.filter(
        run=_run, node=Param("node", CharField()), item=Param("item")
    ).values("status", "output", "error")
)


class Board:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.graph = graph.load(run.definition)
        self.sender = Sender(**run.sender)
        self.actor = Actor(run.workspace_id, self.sender.name, "workflow", run.user_id)
        self.marks = {
            (node, item): Mark(status, port, bool(tainted))
            for node, item, status, port, tainted in _marks.rows(run=run.pk)
        }
        self.open = {(step.node, step.item): step for step in _open(run=run.pk)}
        self.writes = 0

    def save(self, step: Step, *data: str) -> None:
        """`data` names the large columns that changed."""
        if step.status not in OPEN:
            step.finished_at, step.wake_at, step.retrying = timezone.now(), None, False
        step.error = storable(step.error)
        for name in ("input", "output") if step._state.adding else data:
            setattr(step, name, storable_json(getattr(step, name)))
        if step._state.adding:
            prepared.insert(step)
        else:
            values = {name: getattr(step, name) for name in (*_CHANGING, *data)}
            prepared.update(Step, {"id": step.pk}, values)
        key = (step.node, step.item)
        self.marks[key] = Mark(step.status, step.port, step.tainted)
        self.writes += 1
        if step.status in OPEN:
            self.open[key] = step
            return
        self.open.pop(key, None)
        if step.status != Status.SKIPPED:
            facts = {"node": step.node, "item": step.item, "port": step.port, "task": step.task_id}
            self.log(f"workflow_step.{step.status}", self.actor, **facts, error=step.error)

    def log(self, action: str, actor: Actor | None = None, **payload: Any) -> None:
        audit.record(actor or self.actor, action, self.run.name, {"run": self.run.pk, **payload})

    def key_of(self, node: str, item: int) -> tuple[str, int]:
        """Which step of a node is meant, as seen from this item of a loop."""
        return node, item if self.graph.loop_of[node] else OUTSIDE

    def items_in_play(self, loop: str) -> list[int]:
        return sorted({item for node, item in self.marks if self.graph.loop_of[node] == loop})

    def blocker(self) -> tuple[str, int] | None:
        """A step that failed with no error path."""
        stuck = (key for key, m in self.marks.items() if m.status == Status.FAILED and not m.port)
        return next(stuck, None)

    def last_nodes(self, loop: str, marks: Mapping[str, Mark]) -> list[str]:
        """The completed nodes after which nothing ran: their outputs are the result."""
        ran = [node for node in self.graph.members[loop] if marks[node].status != Status.SKIPPED]
        followed = {edge.source for node in ran for edge in self.graph.before[node]}
        return [n for n in ran if n not in followed and marks[n].status == Status.COMPLETED]


class Earlier(Mapping[str, Any]):
    """What templates see as `nodes`. A step's data is read when it is first asked for."""

    def __init__(self, board: Board, item: int) -> None:
        self.board, self.item = board, item
        self.seen: dict[str, Any] = {}

    def __getitem__(self, node: str) -> Any:
        if node not in self.seen:
            key = self.board.key_of(node, self.item)
            mark = self.board.marks[key]
            (self.seen[node],) = _data(run=self.board.run.pk, node=node, item=key[1])
            if mark.status == Status.SKIPPED:
                del self.seen[node]["output"]
        return self.seen[node]

    def __iter__(self) -> Iterator[str]:
        return iter(self.seen)

    def __len__(self) -> int:
        return len(self.seen)
