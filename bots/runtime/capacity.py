"""How many runs one process takes at once. The rest stay pending, and each bot has its own line."""

import threading
from collections import Counter
from types import TracebackType
from typing import Self

from django.conf import settings

from bots.history.models import Task
from monstrum.core import work
from monstrum.core.errors import Refused

_lock = threading.Lock()
_running = Counter[int]()
_lines: dict[int, dict[str, None]] = {}  # By bot: the tasks that found no room, oldest first.


class Overloaded(Refused):
    status_code = 429
    default_code = "overloaded"
    wait = 5  # Sent as Retry-After.


def in_use() -> int:
    return _running.total()


def _has_room(bot_id: int) -> bool:
    # A bot that fills the process leaves the last tenth to those with nothing much running.
    total, limit = in_use(), settings.MAX_RUNS
    return total < limit and (total < limit * 0.9 or _running[bot_id] < max(limit // 100, 1))


def require_room(bot_id: int, *, can_queue: bool) -> None:
    if not can_queue and work.draining:
        raise Overloaded("This server is stopping. Try again in a few seconds.")
    with _lock:
        full = (
            len(_lines.get(bot_id, ())) >= settings.MAX_QUEUED
            if can_queue
            else not _has_room(bot_id)
        )
    if full:
        raise Overloaded(
            "This bot has as much work as the server takes. Try again in a few seconds."
        )


class Slot:
    """One run's place. Leaving it starts the next task in line, taking the bots in turn."""

    bot_id: int | None = None

    def take(self, task: Task) -> bool:
        """Delegated work always gets a place: its caller holds one, and waits for it."""
        bot_id = task.bot_id or 0
        with _lock:
            if self.bot_id is None and (task.parent_id or _has_room(bot_id)):
                self.bot_id = bot_id
                _running[bot_id] += 1
            elif self.bot_id is None:
                _lines.setdefault(bot_id, {})[str(task.pk)] = None
        return self.bot_id is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        with _lock:
            if self.bot_id is not None:
                _running[self.bot_id] -= 1
            if (bot_id := next(filter(_has_room, _lines), None)) is None:
                return
            line = _lines.pop(bot_id)
            del line[following := next(iter(line))]
            if line:
                _lines[bot_id] = line
        work.start("task", following)
