"""Runs daphne, the Celery worker and beat, together or apart."""

import asyncio
import errno
import gc
import json
import queue
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

from celery import current_app
from django.conf import settings
from django.core.management import CommandError
from django.db import close_old_connections
from django.utils.module_loading import import_string

from monstrum.core import loop, outbound, work

STOP_SECONDS = 5


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise CommandError(
                f"Port {port} on {host} is in use. Stop what uses it, or choose another with --port."
            ) from None
        raise CommandError(f"Cannot listen on {host}:{port}: {error}") from None


def serve(listener: socket.socket, ready: Callable[[], object], *, signals: bool = True) -> None:
    """Serve on a bound socket until Ctrl-C, or until SIGTERM and the end of what is running."""
    from daphne.server import Server, twisted_loop
    from twisted.internet import defer
    from twisted.internet import reactor as installed

    reactor: Any = installed
    loop.adopt(twisted_loop)
    application = import_string(settings.ASGI_APPLICATION)

    def listen() -> None:
        _bound_bodies(server.http_factory)
        listener.setblocking(False)
        reactor.adoptStreamPort(listener.fileno(), listener.family, server.http_factory)
        reactor.callWhenRunning(ready)

    async def drain_and_stop() -> None:
        await work.drain()
        server.stop()

    def stop() -> Any:
        return defer.Deferred.fromFuture(asyncio.ensure_future(wind_down()))

    server = Server(
        application,
        endpoints=["adopted"],
        ready_callable=listen,
        signal_handlers=False,
        request_buffer_size=2**18,
        websocket_max_message_size=settings.MAX_BODY_BYTES,
        websocket_max_frame_size=settings.MAX_BODY_BYTES,
    )
    server.endpoints = []  # Daphne insists on one, but it would bind too late to report a failure.
    reactor.addSystemEventTrigger("before", "shutdown", stop)
    if signals:
        twisted_loop.add_signal_handler(signal.SIGINT, server.stop)
        twisted_loop.add_signal_handler(signal.SIGTERM, lambda: loop.start(drain_and_stop()))
        gc.freeze()  # What was imported never dies, so collections need not walk it.
    server.run()


async def interrupt_work() -> None:
    """Each piece of background work gives its row back, for the next start to resume."""
    if tasks := [*loop.running]:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=STOP_SECONDS)


async def wind_down() -> None:
    work.draining = True
    await interrupt_work()
    await outbound.close()


def run_worker() -> None:
    work.start_daemons()
    loop.spawn(work.sweep())
    # The tasks only hand work to the event loop, so one thread is enough.
    current_app.WorkController(
        pool_cls="solo",
        concurrency=1,
        without_heartbeat=True,
        without_mingle=True,
        without_gossip=True,
    ).start()


def run_beat() -> None:
    from celery.beat import Service
    from django_celery_beat.schedulers import DatabaseScheduler

    app = current_app._get_current_object()
    app.conf.beat_schedule = {
        "sweep": {
            "task": work.TICK_TASK,
            "schedule": max(round(settings.SWEEP_SECONDS), 1),  # It is stored in whole seconds.
            "options": {"expire_seconds": 60},
        }
    }
    while True:
        try:
            Service(
                app, max_interval=settings.SWEEP_SECONDS, scheduler_cls=DatabaseScheduler
            ).start()
        except Exception:
            work.logger.exception("Beat stopped and will start again")
            close_old_connections()
            threading.Event().wait(settings.SWEEP_SECONDS)


def in_background(target: Callable[[], object]) -> None:
    threading.Thread(target=target, name=target.__name__, daemon=True).start()


def wait_for_stop() -> None:
    received = queue.SimpleQueue[int]()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: received.put(number))
    if received.get() == signal.SIGTERM:
        loop.call(work.drain())
    loop.call(wind_down())


def _bound_bodies(factory: Any) -> None:
    """Daphne stores a whole body before the application sees it: stop storing at the limit."""
    from daphne.http_protocol import WebRequest

    class BoundedRequest(WebRequest):
        received = limit = 0

        def handleContentChunk(self, data: bytes) -> None:
            if not self.limit:
                upload = (self.getHeader("content-type") or "").startswith("multipart/form-data")
                self.limit = (
                    settings.MAX_UPLOAD_BYTES + 2**16 if upload else settings.MAX_BODY_BYTES
                )
            self.received += len(data)
            if self.received <= self.limit:
                super().handleContentChunk(data)
            elif self.received > 4 * settings.MAX_UPLOAD_BYTES:
                self.transport.abortConnection()

        def process(self) -> Any:
            if self.received <= self.limit:
                return super().process()
            self.setResponseCode(413)
            self.setHeader("content-type", "application/json")
            detail = f"The request body is over the limit of {self.limit // 2**20} MB."
            self.write(json.dumps({"detail": detail}).encode())
            return self.finish()

    build = factory.buildProtocol

    def build_bounded(address: Any) -> Any:
        protocol = build(address)
        protocol.requestFactory = BoundedRequest
        return protocol

    factory.buildProtocol = build_bounded
