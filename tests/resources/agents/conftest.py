"""The real `monstrum-agent` program, and a relay whose connections a test can cut."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from monstrum.core import loop

FUNCTIONS = '''
import os, pathlib, time
from mcp.server.mcpserver.exceptions import ToolError
from monstrum.agent import tool

HERE = pathlib.Path(__file__).parent

@tool(read_only=True)
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b

@tool
def restart(service: str) -> str:
    """Note the call, and take until the test lets it end."""
    with (HERE / "calls").open("a") as calls:
        print(service, file=calls)
    for _ in range(1200):
        if (HERE / "go").exists():
            break
        time.sleep(0.05)
    return f"restarted {service}, key {os.environ.get('MONSTRUM_AGENT_KEY')}"

@tool
async def fail(on_purpose: bool) -> str:
    raise (ToolError if on_purpose else ValueError)("the disk is full")

def helper(): ...
'''


class Machine:
    """A folder with `ops.py`, in which the program is started."""

    def __init__(self, folder):
        self.folder, self.processes = folder, []
        (folder / "ops.py").write_text(FUNCTIONS)

    def start(self, url, key, servers=None):
        command = [
            Path(sys.executable).with_name("monstrum-agent"),
            "--url",
            url,
            "--tools",
            "ops.py",
        ]
        if servers:
            saved = json.dumps({"mcpServers": servers}, indent=1).replace("\n", "\r\n")
            (self.folder / "mcp.json").write_text(saved, "utf-8-sig")
            command += ["--config", "mcp.json"]
        log = self.folder / f"agent-{len(self.processes)}.log"
        env = {**os.environ, "MONSTRUM_AGENT_KEY": key, "LOCAL_SECRET": "local-secret-0123"}
        with log.open("w") as sink:
            process = subprocess.Popen(command, cwd=self.folder, env=env, stdout=sink, stderr=sink)
        process.output = log.read_text
        self.processes.append(process)
        return process

    def calls(self):
        return path.read_text().split() if (path := self.folder / "calls").exists() else []

    def let_calls_end(self):
        (self.folder / "go").touch()


@pytest.fixture
def machine(tmp_path):
    (folder := tmp_path / "machine").mkdir()
    made = Machine(folder)
    yield made
    made.let_calls_end()
    for process in made.processes:
        process.terminate()
        process.wait(60)


class Relay:
    def __init__(self, target):
        self.port, self.writers = int(target.rpartition(":")[2]), []
        self.listener = loop.call(asyncio.start_server(self._join, "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.sockets[0].getsockname()[1]}"

    async def _join(self, near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers += [near_writer, far_writer]

        async def copy(reader, writer):
            while data := await reader.read(2**16):
                writer.write(data)
            writer.close()

        copies = (copy(near_reader, far_writer), copy(far_reader, near_writer))
        await asyncio.gather(*copies, return_exceptions=True)

    def cut(self):
        while self.writers:
            loop.soon(self.writers.pop().transport.abort)


@pytest.fixture
def relay(server):
    made = Relay(server)
    yield made
    loop.soon(made.listener.close)
    made.cut()
