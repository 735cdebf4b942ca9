"""Moves a run's steps forward: opens those whose turn has come, and closes those that are over."""

import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import OperationalError, transaction
from django.utils import timezone

from bots.history.models import Task
from bots.runtime import tasks
from monstrum.core import prepared
from monstrum.core.errors import Invalid, Refused, describe
from workflows.board import OPEN, Board, Earlier, Mark, Status
from workflows.expressions import MAX_VALUE, Evaluator, ExpressionError, text_of
from workflows.models import OUTSIDE, Step
from workflows.nodes.base import EACH, ERROR, Context, Done, Failure

BATCH = 40  # Writes in one transaction. Every run in the process shares the database threads.

logger = logging.getLogger(__name__)


def advance(board: Board) -> bool:
    """Do what can be done now. True when it stopped early, with more to do."""
    while board.writes < BATCH:
        before = board.writes
        for step in [*board.open.values()]:
            if step.status in OPEN:
                _follow(board, step)
        if blocker := board.blocker():
            _contain(board, *blocker)
        else:
            _open_ready(board, "", OUTSIDE)
            for step in [each for each in board.open.values() if each.type == "for_each"]:
                _iterate(board, step)
        if board.writes == before:
            return False
    return True


def finish(board: Board, step: Step, done: Done) -> None:
    step.status, step.port, step.output, step.error = Status.COMPLETED, done.port, done.output, ""
    board.save(step, "output")


def fail(board: Board, step: Step, error: str, *, final: bool = False) -> None:
    """Try again later, take the error path, or leave the failure to end the run."""
    node = board.graph.nodes[step.node]
    step.error = error
    if not final and step.tries <= node.get("retries", 0):
        step.status, step.retrying, step.task = Status.WAITING, True, None
        step.wake_at = timezone.now() + timedelta(seconds=node.get("retry_seconds", 0))
        board.log("workflow_step.retried", node=step.node, item=step.item, error=error)
    else:
        step.status = Status.FAILED
        step.port = ERROR if (step.node, ERROR) in board.graph.used else ""
    board.save(step)


def stop(board: Board, step: Step, reason: str) -> None:
    if step.task:
        tasks.abort(board.actor, step.task, reason)
    step.status, step.error = Status.CANCELLED, reason
    board.save(step)


def gather(outputs: dict[str, Any]) -> Any:
    """The result of a run or of an item: its last node's output, or several by id."""
    only = next(iter(outputs.values()), None)
    return outputs if len(outputs) > 1 else only


def _arrivals(board: Board, name: str, item: int) -> tuple[list[str], bool] | None:
    """The nodes whose way leads here, and whether any is tainted. None while one is not over."""
    arrived, tainted = [], board.sender.tainted
    for source, port in board.graph.before[name]:
        mark = board.marks.get(board.key_of(source, item))
        if not mark or (mark.status in OPEN and port != EACH):
            return None
        tainted = tainted or mark.tainted
        if port in (mark.port, EACH):
            arrived.append(source)
    return arrived, tainted


def _open_ready(board: Board, loop: str, item: int) -> None:
    graph = board.graph
    for name in graph.members[loop]:
        if (name, item) in board.marks or not (ready := _arrivals(board, name, item)):
            continue
        arrived, tainted = ready
        kind = graph.types[name].key
        step = Step(run_id=board.run.pk, node=name, type=kind, item=item, tainted=tainted)
        needed = len(graph.before[name])
        if len(arrived) >= (min(needed, 1) if kind == "join" else needed):
            _try(board, step, arrived)
        else:
            step.status = Status.SKIPPED
            board.save(step)
        if board.writes >= BATCH or (step.status == Status.FAILED and not step.port):
            return


def _try(board: Board, step: Step, arrived: list[str]) -> None:
    run, node = board.run, board.graph.nodes[step.node]
    step.status, step.retrying, step.tries = Status.RUNNING, False, step.tries + 1
    limit = node.get("timeout_seconds")
    step.wake_at = timezone.now() + timedelta(seconds=limit) if limit else None
    scope = {
        "input": run.input,
        "nodes": Earlier(board, step.item),
        "run": {"id": str(run.pk), "trigger": run.trigger, "sender": board.sender.name},
    }
    if loop := board.graph.loop_of[step.node]:
        scope |= {"item": board.open[loop, OUTSIDE].input[step.item], "index": step.item}  # type: ignore[index]
    facts = {"id": run.workflow_id, "name": run.name, "run": str(run.pk), "node": step.node}
    sender = replace(board.sender.adding(workflow=facts), tainted=step.tainted)
    context = Context(run, step, node, sender, Evaluator(scope), arrived)

    def start() -> Done | None:
        with transaction.atomic():
            return board.graph.types[step.node].start(context)

    stored = not step._state.adding
    outcome = _attempt(start)
    if stored or outcome is None:
        board.save(step, "input")
    _conclude(board, step, outcome)


def _attempt(action: Callable[[], Done | None]) -> Done | Failure | None:
    try:
        return action()
    except Failure as failure:
        return failure
    except ExpressionError as error:
        return Failure(str(error), final=True)
    except (Invalid, Refused) as error:
        return Failure(describe(error))
    except OperationalError:
        raise  # The database failed, not the node: the run resumes from its last transaction.
    except Exception:
        logger.exception("A workflow step failed")
        return Failure("The node failed unexpectedly. The server's log says why.", final=True)


def _conclude(board: Board, step: Step, outcome: Done | Failure | None) -> None:
    if isinstance(outcome, Failure):
        fail(board, step, str(outcome), final=outcome.final)
    elif outcome:
        finish(board, step, outcome)


def _follow(board: Board, step: Step) -> None:
    """Catch an open step up with its task and with the clock."""
    kind, task = board.graph.types[step.node], step.task
    late = step.wake_at is not None and step.wake_at <= timezone.now()
    if task and task.finished_at:
        step.tainted = step.tainted or task.conversation.tainted
        if task.status == Task.Status.COMPLETED:
            node = board.graph.nodes[step.node]
            _conclude(board, step, _attempt(lambda: kind.result(node, task)))
        else:
            final = task.status == Task.Status.CANCELLED or not kind.may_repeat(task)
            fail(board, step, task.error, final=final)
    elif late and step.retrying:
        if not board.blocker():
            arrived, _ = _arrivals(board, step.node, step.item) or ([], False)
            _try(board, step, arrived)
    elif late:
        if task:
            tasks.abort(board.actor, task, "Its workflow node timed out.")
        if kind.key == "for_each":
            _abandon(board, step, "The node timed out.")
        else:
            _conclude(board, step, _attempt(lambda: kind.time_is_up(step)))
    elif task and (task.status == Task.Status.WAITING) != (step.status == Status.WAITING):
        step.status = Status.WAITING if task.status == Task.Status.WAITING else Status.RUNNING
        board.save(step)


def _iterate(board: Board, loop: Step) -> None:
    body, busy = board.graph.members[loop.node], 0
    for item in board.items_in_play(loop.node):
        if board.writes >= BATCH or board.blocker():
            return
        _open_ready(board, loop.node, item)
        marks = [board.marks.get((name, item)) for name in body]
        if all(mark and (mark.port or mark.status == Status.SKIPPED) for mark in marks):
            for name in body:
                del board.marks[name, item]
                prepared.update(
                    Step, {"run": loop.run_id, "node": name, "item": item}, {"closed": True}
                )
            board.writes += 1
        else:
            busy += 1
    if board.blocker():
        return
    if loop.begun < loop.items and busy < board.graph.nodes[loop.node]["concurrency"]:
        loop.begun += 1
        board.save(loop)
        _open_ready(board, loop.node, loop.begun - 1)
    elif not busy:
        _conclude(board, loop, _attempt(lambda: _collect(board, loop)))


def _collect(board: Board, loop: Step) -> Done:
    rows = board.run.steps.filter(node__in=board.graph.members[loop.node])
    items: dict[int, dict[str, Mark]] = defaultdict(dict)
    for node, item, *rest in rows.values_list("node", "item", *Mark._fields):
        items[item][node] = mark = Mark(*rest)
        loop.tainted = loop.tainted or mark.tainted
    lasts = [board.last_nodes(loop.node, items[item]) for item in range(loop.items)]
    outputs, size = {}, 0
    for node, item, output in rows.values_list("node", "item", "output").iterator(100):
        if node in lasts[item]:
            outputs[node, item], size = output, size + len(text_of(output))
        if size > MAX_VALUE:
            raise Failure(f"The results of a loop can have {MAX_VALUE:,} characters at most.")
    return Done([gather({n: outputs[n, item] for n in last}) for item, last in enumerate(lasts)])


def _contain(board: Board, node: str, item: int) -> None:
    """Nothing starts after a failure. Tasks under way finish, so that a retry repeats none."""
    loop = board.graph.loop_of[node]
    if (loop, ERROR) in board.graph.used and (loop, OUTSIDE) in board.open:
        error = Earlier(board, item)[node]["error"]
        _abandon(board, board.open[loop, OUTSIDE], f"{node} failed for item {item}: {error}")
        return
    busy = any(step.task and step.status == Status.RUNNING for step in board.open.values())
    for step in [*board.open.values()]:
        if step.status == Status.WAITING or not busy:
            stop(board, step, f"The node {node} failed.")


def _abandon(board: Board, loop: Step, error: str) -> None:
    body = board.graph.members[loop.node]
    for step in [each for each in board.open.values() if each.node in body]:
        stop(board, step, error)
    rows = board.run.steps.filter(node__in=body)
    loop.tainted = loop.tainted or rows.filter(tainted=True).exists()
    fail(board, loop, error, final=True)
    if loop.port:
        rows.update(closed=True)
        board.marks = {key: mark for key, mark in board.marks.items() if key[0] not in body}
