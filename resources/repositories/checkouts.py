"""One mirror per repository, and one private checkout per conversation, made on first need.

A checkout's Git folder lies beside its files, not among them, so nothing that a model writes is
ever read as Git configuration.
"""

import asyncio
import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from uuid import UUID
from weakref import WeakValueDictionary

from django.conf import settings
from filelock import AsyncFileLock

from bots.history.models import Conversation
from bots.tools import RunContext, ToolError
from monstrum.core.db import db
from resources.models import Resource
from resources.repositories.git import git, with_remote

FRESH_SECONDS = 10
KEEP_UNCHANGED_SECONDS = 24 * 3600
KEEP_CHANGED_SECONDS = 30 * 24 * 3600
INSPECT_SECONDS = 60
MAX_PATCH_BYTES = 25 * 2**20
_BRANCH = "refs/heads/base"
_turns: "WeakValueDictionary[Checkout, asyncio.Lock]" = WeakValueDictionary()


@dataclass(frozen=True)
class Checkout:
    folder: Path

    @classmethod
    def of(cls, conversation_id: UUID | str, resource_id: int) -> "Checkout":
        return cls(settings.DATA_DIR / "checkouts" / str(conversation_id) / str(resource_id))

    @property
    def tree(self) -> Path:
        return self.folder / "tree"

    @property
    def git_dir(self) -> Path:
        return self.folder / "git"

    @property
    def flags(self) -> list[object]:
        return ["-C", self.tree, "--git-dir", self.git_dir, "--work-tree", self.tree]

    async def patch(self) -> bytes:
        """All changes since it was made, as `git apply` reads them. It also stages them."""
        async with AsyncFileLock(f"{self.folder}.lock"):
            # Not `git add`: that runs git inside any nested repository, with its configuration.
            listing = ("ls-files", "-z", "--others", "--modified", "--exclude-standard")
            paths = [
                p for p in (await git(*self.flags, *listing)).split(b"\0") if p and p[-1:] != b"/"
            ]
            root = os.fsencode(self.tree)
            gone = {path for path in paths if not _is_plain(root, path)}
            for options, chosen in (
                (["--force-remove"], gone),
                (["--add", "--replace"], {*paths} - gone),
            ):
                await git(
                    *self.flags,
                    "update-index",
                    *options,
                    "-z",
                    "--stdin",
                    stdin=b"".join(p + b"\0" for p in chosen),
                )
            return await git(
                *self.flags,
                "diff",
                "--cached",
                "--binary",
                "--no-ext-diff",
                "--no-textconv",
                limit=MAX_PATCH_BYTES,
            )

    async def push(
        self,
        resource: Resource,
        secret: Mapping[str, str],
        branch: str,
        message: str,
        author: Mapping[str, str],
    ) -> str:
        """Commit the staged changes on a new branch of the remote. Returns the commit's id."""
        tree = (await git(*self.flags, "write-tree")).decode().strip()
        identity = {f"user.{key}": value for key, value in author.items()}
        made = await git(
            *self.flags,
            "commit-tree",
            tree,
            "-p",
            "HEAD",
            stdin=message.encode(),
            settings=identity,
        )
        commit, ref = made.decode().strip(), f"refs/heads/{branch}"
        only_if_new = f"--force-with-lease={ref}:"
        await with_remote(
            resource.config,
            secret,
            *self.flags,
            "push",
            only_if_new,
            "--",
            resource.config["url"],
            f"{commit}:{ref}",
        )
        return commit


def one_at_a_time(checkout: Checkout) -> asyncio.Lock:
    """Calls of one reply run at once, and two edits of one file must not lose either."""
    return _turns.setdefault(checkout, asyncio.Lock())


def _is_plain(root: bytes, path: bytes) -> bool:
    """A file or a link that exists, with no link among its folders."""
    full = os.path.join(root, path)
    folder = os.path.dirname(full)
    return os.path.realpath(folder) == folder and (os.path.islink(full) or os.path.isfile(full))


def mirror_of(resource: Resource) -> Path:
    source = f"{resource.config['url']}\n{resource.config['branch']}"
    digest = hashlib.sha256(source.encode()).hexdigest()[:12]
    return settings.DATA_DIR / "mirrors" / f"{resource.pk}-{digest}"


async def fetch(resource: Resource, secret: Mapping[str, str], *, force: bool = False) -> Path:
    mirror = mirror_of(resource)
    mirror.mkdir(mode=0o700, parents=True, exist_ok=True)
    stamp = mirror / "fetched"
    async with AsyncFileLock(mirror / "lock"):
        if force or not stamp.exists() or time.time() - stamp.stat().st_mtime > FRESH_SECONDS:
            for leftover in (mirror / "refs").rglob("*.lock"):  # From a fetch that was killed.
                leftover.unlink()
            await git("init", "-q", "--bare", "--template=", "--initial-branch=base", mirror)
            branch = resource.config["branch"]
            wanted = f"+{f'refs/heads/{branch}' if branch else 'HEAD'}:{_BRANCH}"
            await with_remote(
                resource.config,
                secret,
                "-C",
                mirror,
                "fetch",
                "-q",
                "--no-tags",
                "--",
                resource.config["url"],
                wanted,
            )
            stamp.touch()
    return mirror


async def open_for(context: RunContext, resource: Resource, secret: Mapping[str, str]) -> Checkout:
    """A subagent works in its parent's checkout, whose conversation is in `origin["checkout"]`."""
    checkout = Checkout.of(
        context.origin.get("checkout") or str(context.conversation_id), resource.pk
    )
    if not checkout.tree.exists():
        checkout.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        async with AsyncFileLock(f"{checkout.folder}.lock"):
            if not checkout.tree.exists():
                await _make(checkout, await fetch(resource, secret))
    os.utime(checkout.folder)
    return checkout


async def _make(checkout: Checkout, mirror: Path) -> None:
    draft = Checkout(Path(tempfile.mkdtemp(dir=checkout.folder.parent, prefix="draft-")))
    await git(
        "clone", "-q", "--template=", f"--separate-git-dir={draft.git_dir}", mirror, draft.tree
    )
    (draft.tree / ".git").unlink()
    await git(*draft.flags, "remote", "remove", "origin")
    shutil.rmtree(draft.git_dir / "logs", ignore_errors=True)  # They name the data folder.
    draft.folder.rename(checkout.folder)


async def clean_up() -> None:
    """Remove checkouts of deleted conversations, and idle ones: sooner if they hold no changes."""
    found = await asyncio.to_thread(_subfolders, settings.DATA_DIR / "checkouts")
    for parent in found:
        exists = await db(Conversation.objects.filter(pk=parent.name, deleted_at=None).exists)
        folders = await asyncio.to_thread(_subfolders, parent)
        kept = [folder for folder in folders if exists and await _is_wanted(folder)]
        for folder in set(folders) - set(kept) if kept or not _idle(parent, 3600) else [parent]:
            await asyncio.to_thread(_remove, folder)


async def _is_wanted(folder: Path) -> bool:
    if not _idle(folder, KEEP_UNCHANGED_SECONDS):
        return True
    if _idle(folder, KEEP_CHANGED_SECONDS) or not folder.name.isdigit():
        return False
    try:
        # Git waits for ever on a named pipe called .gitignore.
        return bool(await asyncio.wait_for(Checkout(folder).patch(), INSPECT_SECONDS))
    except (ToolError, TimeoutError):
        return True


async def clean_up_regularly() -> None:
    while True:
        await clean_up()
        await asyncio.sleep(3600)


def forget(resource_id: int) -> None:
    for pattern in (f"mirrors/{resource_id}-*", f"checkouts/*/{resource_id}"):
        for folder in settings.DATA_DIR.glob(pattern):
            _remove(folder)


def _idle(folder: Path, seconds: int) -> bool:
    return time.time() - folder.stat().st_mtime > seconds


def _subfolders(folder: Path) -> list[Path]:
    return [each for each in folder.glob("*") if each.is_dir()]


def _remove(folder: Path) -> None:
    """A command may have taken permissions away, or nested folders too deep for `shutil`."""
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        subprocess.run([*command, folder], stderr=subprocess.DEVNULL)
