"""A bubblewrap sandbox that sees the checkout and the system's programs, and nothing else."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from django.conf import settings

from bots.models import Bot
from bots.tools import Output, RunContext, ToolError
from monstrum.core.db import db
from resources.repositories import files, paths, processes
from resources.repositories.checkouts import Checkout

ROOT = "/work"
PATH = "/usr/local/bin:/usr/bin:/bin"
_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/alternatives",
    "/etc/ld.so.cache",
)
_TMP_BYTES = 512 * 2**20
# 1 GB a file, 8 GB of data a process, 512 processes, no core dumps.
_LIMITS = "ulimit -f 1048576 -d 8388608 -u 512 -c 0"


def _base() -> list[str]:
    command = [
        shutil.which("bwrap") or "bwrap",
        "--unshare-all",
        "--unshare-user",
        "--disable-userns",
    ]
    command += ["--uid", "1000", "--gid", "1000", "--cap-drop", "ALL", "--hostname", "sandbox"]
    command += ["--die-with-parent", "--new-session", "--clearenv"]
    for path in _SYSTEM:
        command += (
            ["--symlink", os.readlink(path), path]
            if os.path.islink(path)
            else ["--ro-bind-try", path, path]
        )
    if any(settings.DATA_DIR.is_relative_to(path) for path in _SYSTEM):
        command += ["--tmpfs", str(settings.DATA_DIR)]
    command += ["--proc", "/proc", "--dev", "/dev", "--size", str(_TMP_BYTES), "--tmpfs", "/tmp"]
    for name, value in {
        "PATH": PATH,
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
    }.items():
        command += ["--setenv", name, value]
    return command


@cache
def problem() -> str:
    """Why there is no sandbox on this machine. Empty when there is one."""
    if not shutil.which("bwrap"):
        return "There is no sandbox: install bubblewrap on the server (Linux only), and restart."
    with files.opened(settings.DATA_DIR, "", os.O_DIRECTORY) as folder:
        trial = [*_base(), "--ro-bind-fd", str(folder), ROOT, "bash", "-c", "true"]
        done = subprocess.run(trial, env={}, pass_fds=[folder], capture_output=True, text=True)
    return f"The sandbox cannot start here: {done.stderr.strip()[:200]}" if done.returncode else ""


async def may_write(context: RunContext) -> bool:
    """Read-Only Mode as it is now: `context.bot` is from the start of the run."""
    return await db(Bot.objects.filter(pk=context.bot.pk, read_only=False).exists)


@contextmanager
def around(
    checkout: Checkout, scopes: paths.Scopes, *, writable: bool
) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """The start of a command line, and the options to spawn it with. Mounts enforce the rules."""
    if reason := problem():
        raise ToolError(reason)
    if not all(map(paths.is_mountable, scopes)):
        raise ToolError("The sandbox needs path rules that are whole folders or single files.")
    readable = paths.roots(scopes, write=False)
    mounts = [("--ro-bind-fd", *root) for root in sorted(readable.items())]
    if writable:
        mounts += [("--bind-fd", *root) for root in sorted(paths.roots(scopes, write=True).items())]
    command, descriptors = [*_base(), "--dir", ROOT], []
    with ExitStack() as stack:
        for how, path, is_folder in mounts:
            if paths.refusal((), path, write=False):
                continue
            with suppress(OSError):  # It is missing, or it is a link, which must not be followed.
                inside, make = (
                    f"{path}/." if is_folder and path else path,
                    is_folder and how == "--bind-fd",
                )
                found = stack.enter_context(
                    files.opened(checkout.tree, inside, os.O_RDONLY, make_folders=make)
                )
                if is_folder or stat.S_ISREG(os.fstat(found).st_mode):
                    descriptors.append(found)
                    command += [how, str(found), f"{ROOT}/{path}"]
        if "" in readable:  # The history holds every file, so only a reader of all may see it.
            (checkout.tree / ".git").mkdir(exist_ok=True)
            descriptors.append(
                stack.enter_context(files.opened(checkout.git_dir, "", os.O_DIRECTORY))
            )
            command += ["--ro-bind-fd", str(descriptors[-1]), f"{ROOT}/.git"]
        # The sandbox can read bubblewrap's own environment, so that is empty too.
        yield [*command, "--chdir", ROOT], {"env": {}, "pass_fds": descriptors, "cwd": "/"}


def sealed(script: str) -> list[str]:
    """What follows the last mount: a script under the limits. Its arguments come after this."""
    read_only = ["--remount-ro", "/", "--remount-ro", "/dev"]
    return [*read_only, "--", "bash", "-c", f"{_LIMITS}; {script}", "bash"]


async def bash(checkout: Checkout, scopes: paths.Scopes, command: str, *, writable: bool) -> Output:
    with around(checkout, scopes, writable=writable) as (start, options):
        line = [*start, *sealed('exec bash -c "$1" 2>&1'), command]
        done = await processes.run(line, **options)
    text = done.output.decode(errors="replace") + done.errors
    if done.status == 0:
        return Output(text)
    ending = (
        "stopped: the output is over 5 MB" if done.status is None else f"exit status {done.status}"
    )
    return Output(f"{text}\n[{ending}]".lstrip(), is_error=True)
