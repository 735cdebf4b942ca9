import os
import shutil
import socket
import time

import pytest

from monstrum.core import loop


def eventually(check, seconds=20):
    """Return the first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result


def program(name):
    """The path of a program. Without it the test is skipped, except in CI, where it fails."""
    if path := shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin"):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class WebApp:
    """An aiohttp application on loopback, on the process's event loop."""

    def __init__(self, app):
        from aiohttp import web

        async def start():
            self.runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
            await self.runner.setup()
            await web.TCPSite(self.runner, "127.0.0.1", 0).start()

        loop.call(start())
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"

    def close(self):
        loop.call(self.runner.cleanup())
