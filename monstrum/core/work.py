"""Background work. What is pending is always a row; Celery only wakes someone to claim it."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from celery import current_app
from django.conf import settings
from django.db import transaction

from monstrum.core import loop
from monstrum.core.db import db
from monstrum.core.registry import Registry

RUN_TASK = "monstrum.run"
TICK_TASK = "monstrum.tick"

logger = logging.getLogger(__name__)
draining = False
_busy = 0
_sweeping = asyncio.Lock()


@dataclass(frozen=True)
class Job:
    """A kind of pending row. `run` gets a key and claims its row, so waking twice is harmless."""

    run: Callable[[str], Coroutine[Any, Any, object]]
    due: Callable[[], Iterable[object]]  # Keys that are unclaimed, or whose lease has expired.


jobs = Registry[Job]()
# Quick synchronous functions, run on every sweep. Two processes may run one at the same time.
chores = Registry[Callable[[], object]]()
# Coroutines that live as long as a worker does, such as the holder of a channel's connection.
daemons = Registry[Callable[[], Coroutine[Any, Any, object]]]()


def wake(job: str, key: object) -> None:
    """Have a worker look at this row once the current transaction has committed."""
    transaction.on_commit(lambda: _send(job, str(key)))


def start(job: str, key: str) -> None:
    if not draining:  # Otherwise the row stays for another process, or for the next start.
        loop.spawn(_run(job, key))


async def _run(job: str, key: str) -> None:
    with undisturbed():
        await jobs[job].run(key)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Marks work that a graceful stop waits for."""
    global _busy
    _busy += 1
    try:
        yield
    finally:
        _busy -= 1


async def drain() -> None:
    """Take no more work, and give what is under way some time to end."""
    global draining
    draining = True
    deadline = time.monotonic() + settings.DRAIN_SECONDS
    while _busy and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    await asyncio.sleep(0.1)  # For the last answer to reach its socket.


def tick() -> None:
    if not _sweeping.locked():  # A slow sweep must not hold up wake-ups, or pile up behind itself.
        loop.spawn(sweep())


async def sweep() -> None:
    """Do the chores, and start whatever nobody holds: wake-ups get lost and processes die."""
    async with _sweeping:
        for name, chore in chores.items():
            try:
                await db(chore)
            except Exception:
                logger.exception("The chore %s failed", name)
        for name, job in jobs.items():
            try:
                for key in await db(_due, job):
                    start(name, key)
            except Exception:
                logger.exception("The sweep of %s failed", name)


def start_daemons() -> None:
    for name in daemons:
        loop.spawn(_keep_alive(name))


async def _keep_alive(name: str) -> None:
    while True:
        try:
            await daemons[name]()
        except Exception:
            logger.exception("%s stopped and will start again", name)
        await asyncio.sleep(settings.SWEEP_SECONDS)


def _due(job: Job) -> list[str]:
    return [str(key) for key in job.due()]


def _send(job: str, key: str) -> None:
    try:
        current_app.tasks[RUN_TASK].apply_async((job, key), retry=False)
    except Exception as error:
        logger.warning("The broker is unreachable, so the next sweep starts %s: %s", job, error)
