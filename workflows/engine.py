"""Runs workflows. Between two transactions, everything about a run is in its rows."""

import logging
from typing import Any
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import DateTimeField, Q, QuerySet, UUIDField
from django.utils import timezone

from bots.history.models import Approval, Task
from monstrum.core import leases, prepared, work
from monstrum.core.db import db
from monstrum.core.prepared import Param, Select
from workflows import reporting, stepping
from workflows.board import Board, Earlier
from workflows.models import OUTSIDE, Run, Step

JOB = "workflow"
Status = Task.Status

logger = logging.getLogger(__name__)


def _due(now: Any, steps: QuerySet[Step]) -> QuerySet[Run]:
    # A step whose task has moved on is itself the pending work, so no listener locks the run.
    stale = steps.filter(
        Q(task__finished_at__isnull=False)
        | Q(status=Step.Status.RUNNING, task__status=Status.WAITING)
        | Q(status=Step.Status.WAITING, task__status__in=[Status.PENDING, Status.RUNNING]),
        finished_at=None,
    )
    return Run.objects.filter(
        Q(wake_at__lte=now) | Q(pk__in=stale.values("run")),
        Q(lease_until=None) | Q(lease_until__lt=now),
        finished_at=None,
    )


_key = Param("run", UUIDField())
_if_due = Select(
    lambda: _due(Param("now", DateTimeField()), Step.objects.filter(run=_key)).filter(pk=_key)
)


def due() -> list[UUID]:
    rows = _due(timezone.now(), Step.objects.all())
    return [*rows.order_by("id").values_list("pk", flat=True)[:1000]]


async def run(key: str) -> None:
    # It looks again after letting go: a wake-up that came meanwhile found the run held.
    while claimed := await db(_claim, UUID(key)):
        try:
            with leases.hold(claimed):
                while await db(_turn, claimed):
                    pass
        except leases.LeaseLost:
            return
        except (OperationalError, InterfaceError):
            raise  # A sweep resumes it once the database is back.
        except Exception:
            logger.exception("The workflow run %s failed", key)
            await db(_give_up, claimed)


def _claim(key: UUID) -> Run | None:
    for found in _if_due(run=key, now=(now := timezone.now())):
        seen = {"id": key, "attempt": found.attempt}
        found.attempt, found.lease_until = found.attempt + 1, leases.expiry()
        # `wake_at` keeps it due if this process dies.
        taken = {"attempt": found.attempt, "lease_until": found.lease_until, "wake_at": now}
        return found if prepared.update(Run, seen, taken) else None
    return None


@transaction.atomic
def _turn(run: Run) -> bool:
    """One batch of steps. True while there is more to do at once."""
    mine = {"id": run.pk, "attempt": run.attempt}
    if not prepared.update(Run, mine, {"lease_until": leases.expiry(), "status": Status.RUNNING}):
        raise leases.LeaseLost
    board = Board(run)
    if stepping.advance(board):
        return True
    if board.open:
        steps = [step for step in board.open.values() if step.type != "for_each"]
        busy = any(step.status == Step.Status.RUNNING for step in steps)
        run.status, run.lease_until = Status.RUNNING if busy else Status.WAITING, None
        wake_at = min((s.wake_at for s in board.open.values() if s.wake_at), default=None)
        prepared.update(Run, mine, {"status": run.status, "wake_at": wake_at, "lease_until": None})
    elif blocker := board.blocker():
        node, item = blocker
        place = node if item == OUTSIDE else f"{node}, item {item}"
        end(board, Status.FAILED, error=f"{place}: {Earlier(board, item)[node]['error']}")
    else:
        last = board.last_nodes("", {node: mark for (node, _), mark in board.marks.items()})
        data = Earlier(board, OUTSIDE)
        end(board, Status.COMPLETED, stepping.gather({node: data[node]["output"] for node in last}))
    return False


@transaction.atomic
def _give_up(run: Run) -> None:
    """Or every sweep would meet the same fault again."""
    board, error = take_over(run), "The run failed unexpectedly. The server's log says why."
    if not run.finished_at:
        wind_up(board, Status.FAILED, error)


def wind_up(board: Board, status: str, reason: str) -> None:
    for step in [*board.open.values()]:
        stepping.stop(board, step, reason)
    end(board, status, error=reason)


def end(board: Board, status: str, output: Any = None, error: str = "") -> None:
    run = board.run
    run.status, run.output, run.error = status, output, error
    run.tainted = board.sender.tainted or any(mark.tainted for mark in board.marks.values())
    run.finished_at, run.wake_at, run.lease_until = timezone.now(), None, None
    run.save(
        update_fields=[
            *("status", "output", "error", "tainted"),
            *("finished_at", "wake_at", "lease_until"),
        ]
    )
    board.log(f"workflow_run.{status}", error=error)
    reporting.report(run)


def take_over(run: Run) -> Board:
    """Lock a run for a change from outside, in the caller's transaction, and have it go on after.

    Whoever holds it loses their lease, so nothing is written from an older view of it.
    """
    values = {"lease_until": None, "wake_at": timezone.now()}
    prepared.update(Run, {"id": run.pk}, values, add={"attempt": 1})
    run.refresh_from_db()
    work.wake(JOB, run.pk)
    return Board(run)


def task_moved(task: Task) -> None:
    if task.source == "workflow":
        work.wake(JOB, task.origin["workflow"]["run"])


def approval_moved(approval: Approval) -> None:
    task_moved(approval.task)
