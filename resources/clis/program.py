"""One CLI, running in the sandbox, which is told of one call at a time."""

import asyncio
import difflib
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bots.tools import Output
from monstrum.providers.messages import ToolCall
from resources.clis import acp
from resources.clis.profiles import HOME, PORT, Profile
from resources.clis.relay import MAX_REQUEST_BYTES, Exchange, Relay
from resources.repositories import paths, processes, sandbox
from resources.repositories.checkouts import Checkout

_OURS = "/opt/monstrum"
_MODULES = "/opt/cli/node_modules"


@dataclass(frozen=True)
class View:
    """What it sees of a repository."""

    checkout: Checkout
    scopes: paths.Scopes
    writable: bool


class Program:
    def __init__(self, process: asyncio.subprocess.Process, relay: Relay) -> None:
        self.relay = relay
        self.client = acp.Client(process, self._note, self._permits)
        self.failed, self.diff = False, ""

    async def introduce(self) -> Exchange:
        """Its system prompt and its tools."""
        await self.client.open(sandbox.ROOT)
        exchange = await self._exchange(None)
        if not exchange.tools:
            raise acp.Broken("It offered none of the tools that it is known to have.")
        return exchange

    async def run(self, call: ToolCall) -> Output:
        self.failed, self.diff = False, ""
        result = (await self._exchange(call)).result
        if result is None:
            raise acp.Broken("It did not report the call's result.")
        return Output(result, self.failed, data={"diff": self.diff} if self.diff else {})

    async def _exchange(self, call: ToolCall | None) -> Exchange:
        self.relay.exchange = exchange = Exchange(call)
        await self.client.prompt(exchange.mark)
        return exchange

    def _permits(self) -> bool:
        """The Guardian has answered already: only a call that it allowed is ever under way."""
        return self.relay.exchange.handed and self.relay.exchange.result is None

    def _note(self, update: acp.Json) -> None:
        if update["sessionUpdate"] not in ("tool_call", "tool_call_update"):
            return
        self.failed = self.failed or update.get("status") == "failed"
        for item in update.get("content") or ():
            if item["type"] == "diff":
                name = item["path"].removeprefix(f"{sandbox.ROOT}/")
                old, new = ((item.get(key) or "").splitlines() for key in ("oldText", "newText"))
                lines = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}", lineterm="")
                self.diff = "\n".join(lines)[:30_000]


def problem(profile: Profile) -> str:
    """Why it cannot run on this machine. Empty when it can."""
    if not (profile.program() and shutil.which("node")):
        return f"{profile.label} is not installed on the server. Run: {profile.install}"
    return sandbox.problem()


@asynccontextmanager
async def running(profile: Profile, model: str, view: View | None) -> AsyncIterator[Program]:
    """Leaving the block ends the sandbox, and with it every process inside."""
    async with AsyncExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="monstrum-cli-")))
        view, inner = _prepare(scratch, profile, model, view)
        relay = Relay(profile.tools)
        await stack.enter_async_context(relay.listening(scratch / "ours/relay"))
        with sandbox.around(view.checkout, view.scopes, writable=view.writable) as (start, options):
            pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), processes.PIPE)
            process = await stack.enter_async_context(
                processes.started([*start, *inner], limit=MAX_REQUEST_BYTES, **pipes, **options)
            )
        yield Program(process, relay)


def _prepare(
    scratch: Path, profile: Profile, model: str, view: View | None
) -> tuple[View, list[object]]:
    """Fill the scratch folder, and give the rest of the sandbox's command line."""
    if view is None:
        view = View(Checkout(scratch), [], writable=False)
        view.checkout.tree.mkdir()
        view.checkout.git_dir.mkdir()
    ours, found = scratch / "ours", profile.program()
    assert found
    (ours / "home").mkdir(parents=True)
    (scratch / "empty").touch()
    (scratch / "passwd").write_text(f"bot:x:1000:1000::{HOME}:/bin/bash\n")
    shutil.copy(Path(__file__).with_name("forward.cjs"), ours)
    environment, files = profile.setup(model)
    for name, text in files.items():
        (ours / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (ours / "home" / name).write_text(text)

    node = Path(shutil.which("node") or "").resolve()
    line: list[object] = ["--ro-bind", ours, _OURS, "--ro-bind", found[0], _MODULES]
    line += ["--ro-bind", scratch / "passwd", "/etc/passwd"]
    if not node.is_relative_to("/usr"):
        line += ["--ro-bind", node, "/opt/node/bin/node"]
        line += ["--ro-bind-try", node.parent.parent / "lib", "/opt/node/lib"]
    for name in profile.hidden:
        if (view.checkout.tree / name).is_dir():
            line += ["--tmpfs", f"{sandbox.ROOT}/{name}", "--remount-ro", f"{sandbox.ROOT}/{name}"]
        elif (view.checkout.tree / name).exists():
            line += ["--ro-bind", scratch / "empty", f"{sandbox.ROOT}/{name}"]
    search = f"/opt/node/bin:{sandbox.PATH}"
    for name, value in {**environment, "HOME": HOME, "PATH": search, "SHELL": "/bin/bash"}.items():
        line += ["--setenv", name, value]
    # It starts in its home folder: some runtimes load settings from wherever they start.
    line += sandbox.sealed(f'cp -r {_OURS}/home {HOME} && cd && exec node "$@"')
    forwarder = [f"{_OURS}/forward.cjs", PORT, f"{_OURS}/relay"]
    return view, [*line, *forwarder, f"{_MODULES}/{found[1]}", *profile.command[1:]]
