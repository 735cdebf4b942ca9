"""The one event loop of this process: daphne's in a web process, else a thread of its own."""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

logger = logging.getLogger(__name__)
_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
running: set[asyncio.Task[Any]] = set()


def adopt(loop: asyncio.AbstractEventLoop) -> None:
    global _loop
    _loop = loop


def get() -> asyncio.AbstractEventLoop:
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="loop", daemon=True).start()
        return _loop


def soon(function: Callable[..., object], *args: Any) -> None:
    """Call `function` on the loop, from any thread, free of the caller's request state."""
    get().call_soon_threadsafe(function, *args, context=contextvars.Context())


def spawn(coroutine: Coroutine[Any, Any, Any]) -> None:
    """Run a coroutine in the background, from any thread. Its failure is logged."""
    soon(start, coroutine)


def call(coroutine: Coroutine[Any, Any, T]) -> T:
    """Wait for a coroutine from synchronous code. Never inside a transaction."""
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, coroutine, get()).result()


def start(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """`spawn`, for callers that are on the loop and want the task."""
    task = asyncio.create_task(coroutine)
    running.add(task)
    task.add_done_callback(_finished)
    return task


def _finished(task: asyncio.Task[Any]) -> None:
    running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        logger.error("Background work failed", exc_info=error)
