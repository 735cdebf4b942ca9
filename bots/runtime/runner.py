"""The agent loop. It holds no thread and no connection while it waits."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from django.db import InterfaceError, OperationalError

from bots.history.models import Task
from bots.runtime import capacity, endings, engines, executing, hooks, steps
from bots.runtime.state import Allowed, Ask, Pause, Run, Step
from bots.runtime.streaming import AppendOnly, Broadcast, OnText
from bots.spend import ledger
from bots.tools import Prepare
from monstrum.core import leases, live, loop, work
from monstrum.core.db import db
from monstrum.providers.messages import ModelError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 2
_controls: dict[str, dict[str, Callable[[], object]]] = {}  # By task, then by event type.
_lines = WeakValueDictionary[str, asyncio.Lock]()
_listener: asyncio.Task[None] | None = None


async def _loop(run: Run, step: Step, watchers: Broadcast) -> None:
    # Each `steps` function is one transaction: it resolves, reserves, checks and records.
    while step:
        if isinstance(step, Ask):
            step = await _ask(run, step, watchers)
        elif isinstance(step, engines.Start):
            step = await _start_engine(run, step)
        elif isinstance(step, Pause):
            step = await _pause(run, step)
        else:
            step = await _execute(run, step)


async def _ask(run: Run, ask: Ask, watchers: Broadcast) -> Step:
    async def on_text(piece: str) -> None:
        ask.text.append(piece)
        if ask.purpose == "answer":
            await watchers.add(ask, piece)

    ask.started = time.monotonic()
    try:
        with ledger.kept(ask.hold):
            reply = await ask.model.stream(ask.request, on_text)
    except ModelError as error:
        return await db(steps.after_failure, run, ask, error)
    return await db(steps.after_reply, run, ask, reply)


async def _start_engine(run: Run, start: engines.Start) -> Step:
    try:
        await engines.start(run, start.model)
    except ModelError as error:
        return await db(steps.after_no_start, run, error)
    return await db(steps.after_pause, run)


async def _pause(run: Run, pause: Pause) -> Step:
    """Runs that wait for one budget stand in line, so that only the first keeps asking."""
    line = _lines.setdefault(pause.queue, asyncio.Lock()) if pause.queue else asyncio.Lock()
    await asyncio.sleep(pause.seconds)
    async with line:
        while True:
            step = await db(steps.after_pause, run)
            if not (isinstance(step, Pause) and step.queue == pause.queue):
                return step
            await asyncio.sleep(step.seconds)


async def _execute(run: Run, calls: list[Allowed]) -> Step:
    """Run the calls at once, and record each result as soon as it is there."""
    engine, running = engines.of(run), {}
    for each in calls:
        grant = engine.executor(each) if engine else each.grant
        running[asyncio.create_task(executing.execute(each.call, grant, run.offers.values()))] = (
            each
        )
    step = None
    try:
        while running:
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            results = [(running.pop(task), *task.result()) for task in done]
            step = await db(steps.after_results, run, results, not running)
    finally:
        for task in running:
            task.cancel()
    return step


async def run(task_id: UUID | str, on_text: OnText | None = None) -> Task | None:
    """Run a task until it ends or waits. None if it could not be claimed or was lost.

    With `on_text`, the answer streams there instead of to the conversation's live topic.
    """
    task_id = UUID(str(task_id))
    with work.undisturbed(), capacity.Slot() as slot:
        try:
            begun = await db(steps.begin, task_id, slot)
        except Prepare as need:
            await need.work()
            begun = await db(steps.begin, task_id, slot)
        return await _supervise(*begun, on_text) if begun else None


async def _supervise(current: Run, step: Step, on_text: OnText | None) -> Task | None:
    """Run the loop under the task's timeout and lease, and record however it is cut short."""
    watchers = AppendOnly(current, on_text) if on_text else Broadcast(current)
    limit = asyncio.timeout(current.context.bot.timeout_seconds - current.active_seconds)
    stopped = False

    def stop() -> None:
        nonlocal stopped
        if not limit.expired():
            stopped = True
            limit.reschedule(0)

    _listen()
    try:
        async with limit:
            _controls[key := str(current.task.pk)] = {"stop": stop, "replay": watchers.replay}
            try:
                with leases.hold(current.task, stop):
                    await _loop(current, step, watchers)
            finally:
                _controls.pop(key, None)
                await engines.close(current)
    except (leases.LeaseLost, OperationalError, InterfaceError):
        return await _end(current, endings.let_go)  # If the database failed, a sweep resumes it.
    except asyncio.CancelledError:
        await _end(current, endings.let_go)
        raise
    except Exception:
        if limit.expired():
            return await _end(current, endings.let_go if stopped else endings.time_out)
        logger.exception("Task %s failed", current.task.pk)
        return await _end(current, endings.give_up)
    return current.task


async def _end(current: Run, ending: Callable[[Run], None]) -> Task | None:
    try:
        await db(ending, current)
    except leases.LeaseLost:
        await db(endings.let_go, current)
    return current.task if current.task.finished_at else None


async def wait(task: Task, *, through_waiting: bool = False) -> Task:
    """The task once it has ended, or waits for someone, whichever process runs it."""
    changed = asyncio.Event()
    active = (Task.Status.PENDING, Task.Status.RUNNING)

    def on_event(event: live.Event) -> None:
        if event["type"] == "changed" and event["status"] not in active:
            changed.set()

    async with live.listen(hooks.topic(task.conversation_id), on_event):
        while True:
            changed.clear()
            task = await db(Task.objects.select_related("conversation").get, pk=task.pk)
            if task.finished_at or (task.status == Task.Status.WAITING and not through_waiting):
                return task
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _POLL_SECONDS)


async def run_and_wait(task: Task, on_text: OnText | None = None) -> Task:
    """For a task submitted with `launch="caller"`. The run outlives a caller that is cancelled."""
    ran = await asyncio.shield(loop.start(run(task.pk, on_text)))
    return ran or await wait(task)


def _listen() -> None:
    global _listener

    def on_event(event: dict[str, Any]) -> None:
        if control := _controls.get(event["task"]):
            control[event["type"]]()

    async def forever() -> None:
        async with live.listen(hooks.RUNS_TOPIC, on_event):
            await asyncio.Future()

    if _listener is None or _listener.done():
        _listener = loop.start(forever())
