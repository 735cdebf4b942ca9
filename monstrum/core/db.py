"""How coroutines reach the database: a short synchronous function on a shared thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection, connections

P = ParamSpec("P")
T = TypeVar("T")


@cache
def _threads() -> ThreadPoolExecutor:
    # SQLite has one writer, and a queue is cheaper than its busy-wait.
    count = 1 if connection.vendor == "sqlite" else 3
    return ThreadPoolExecutor(count, thread_name_prefix="db")


async def db(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function`, which must be quick: every run in the process shares these threads."""

    def work() -> T:
        try:
            return function(*args, **kwargs)
        except (OperationalError, InterfaceError):
            if pool := getattr(connections["default"], "pool", None):
                pool.check()  # After a restart of PostgreSQL, the idle connections are dead too.
            raise
        finally:
            release()

    return await asyncio.get_running_loop().run_in_executor(_threads(), work)


def release() -> None:
    """Give this thread's connection back to the pool, before it waits for something else."""
    current = connections["default"]
    if current.vendor != "sqlite" and not current.in_atomic_block:
        current.close()
