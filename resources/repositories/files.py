"""Read, Write, Edit, Glob and Grep inside a checkout."""

import difflib
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from bots.tools import Arguments, Denied, Output, ToolError
from monstrum.core.outbound import MAX_BYTES
from monstrum.core.text import shorten
from resources.repositories import git, paths
from resources.repositories.checkouts import Checkout

DEFAULT_LINES = 2000
MAX_MATCHES = 500
_PAGE_CHARACTERS = 28_000
_LINE_CHARACTERS = 2000
_MATCH_CHARACTERS = 300
_DIFF_LINES = 20_000


def resolve(tree: Path, path: str) -> str:
    """Where the path really leads, relative to the root."""
    real = os.path.relpath(os.path.realpath(tree / paths.normal(path)), tree)
    if real.split("/")[0] == "..":
        raise Denied(f"{path} is a link that leads out of the repository.")
    return paths.normal(real)


@contextmanager
def opened(tree: Path, path: str, flags: int, *, make_folders: bool = False) -> Iterator[int]:
    """Open a resolved path without following any link, so one made meanwhile leads nowhere."""
    *folders, name = (path or ".").split("/")
    with ExitStack() as stack:
        stack.callback(os.close, at := os.open(tree, os.O_RDONLY))
        for folder in folders:
            if make_folders:
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=at)
            stack.callback(
                os.close, at := os.open(folder, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
            )
        stack.callback(
            os.close, at := os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=at)
        )
        yield at


@contextmanager
def _file(
    checkout: Checkout, scopes: paths.Scopes, given: str, flags: int
) -> Iterator[tuple[str, Any, str]]:
    """The real path, the open file and its text."""
    path, write = resolve(checkout.tree, given), flags != os.O_RDONLY
    if reason := paths.refusal(scopes, path, write=write):
        raise Denied(reason)
    try:
        with opened(
            checkout.tree, path, flags, make_folders=bool(flags & os.O_CREAT)
        ) as descriptor:
            facts = os.fstat(descriptor)
            if not stat.S_ISREG(facts.st_mode):
                raise ToolError(f"{given} is not a file. Use Glob to list a folder.")
            if facts.st_size > MAX_BYTES:
                raise ToolError(f"{given} is over 5 MB. Use Grep to find lines in it.")
            with open(descriptor, "r+b" if write else "rb", closefd=False) as file:
                # Bytes that are not UTF-8 survive an edit of the rest.
                yield path, file, file.read().decode(errors="surrogateescape")
    except OSError as error:
        raise ToolError(f"{given}: {error.strerror}.") from None


def read(checkout: Checkout, scopes: paths.Scopes, arguments: Arguments) -> Output:
    with _file(checkout, scopes, arguments["path"], os.O_RDONLY) as (path, _, text):
        if "\0" in text:
            raise ToolError(f"{path} is not a text file.")
    lines = text.removeprefix("\ufeff").removesuffix("\n").split("\n")
    first, shown, size = int(arguments.get("offset", 1)), list[str](), 0
    for number, line in enumerate(
        lines[first - 1 :][: int(arguments.get("limit", DEFAULT_LINES))], first
    ):
        shown.append(f"{number}\t{_clip(line, _LINE_CHARACTERS)}")
        if (size := size + len(shown[-1]) + 1) > _PAGE_CHARACTERS - _LINE_CHARACTERS:
            break
    if (following := first + len(shown)) <= len(lines):
        shown.append(f"[{len(lines):,} lines in all. Go on with offset {following}.]")
    return Output("\n".join(shown) or f"{path} has {len(lines):,} lines.")


def write(checkout: Checkout, scopes: paths.Scopes, arguments: Arguments) -> Output:
    with _file(checkout, scopes, arguments["path"], os.O_RDWR | os.O_CREAT) as (path, file, old):
        return _save(file, path, old, arguments["content"])


def edit(checkout: Checkout, scopes: paths.Scopes, arguments: Arguments) -> Output:
    with _file(checkout, scopes, arguments["path"], os.O_RDWR) as (path, file, text):
        old, new = arguments["old_string"], arguments["new_string"]
        if text.count("\r\n") == text.count("\n") > 0:  # Read shows no carriage returns.
            old, new = (each.replace("\r\n", "\n").replace("\n", "\r\n") for each in (old, new))
        if not (count := text.count(old)):
            raise ToolError(
                f"old_string is not in {path}. Read the file, and copy the text exactly."
            )
        if count > 1 and not arguments.get("replace_all"):
            raise ToolError(
                f"old_string is in {path} {count} times. Give more of it, or set replace_all."
            )
        _check_size(len(text) + count * (len(new) - len(old)))
        return _save(file, path, text, text.replace(old, new))


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ToolError("The file would be over 5 MB.")


def _save(file: Any, path: str, old: str, new: str) -> Output:
    _check_size(len(data := new.encode(errors="surrogateescape")))
    file.seek(0)
    file.write(data)
    file.truncate()
    before, after = old.splitlines(), new.splitlines()
    small = len(before) + len(after) <= _DIFF_LINES
    lines = (
        difflib.unified_diff(before, after, path, path, lineterm="")
        if small
        else ["(too long to show)"]
    )
    return Output(f"Saved {path}.", tainted=False, data={"diff": shorten("\n".join(lines), 20_000)})


def glob(checkout: Checkout, scopes: paths.Scopes, arguments: Arguments) -> Output:
    start = resolve(checkout.tree, arguments.get("path", ""))
    fits, found, root = _glob(paths.normal(arguments["pattern"])), [], f"{checkout.tree}/"
    for folder, subfolders, names, _ in (
        os.fwalk(root + start) if os.path.isdir(root + start) else ()
    ):
        subfolders[:] = [name for name in subfolders if name != ".git"]
        prefix = f"{folder.removeprefix(root)}/".lstrip("/")
        below = prefix.removeprefix(start).lstrip("/")
        found += [prefix + name for name in names if fits(below + name)]
    return _listing(
        [path for path in sorted(found) if not paths.refusal(scopes, path, write=False)]
    )


async def grep(checkout: Checkout, scopes: paths.Scopes, arguments: Arguments) -> Output:
    start, pattern = resolve(checkout.tree, arguments.get("path", "")), arguments.get("glob", "")
    fits = _glob(pattern if "/" in pattern else f"**/{pattern or '*'}")
    # --untracked walks the folders instead of the index, and so follows no link.
    options = [
        "--untracked",
        "-I",
        "-n",
        "-z",
        "-P",
        *(["-i"] if arguments.get("ignore_case") else []),
    ]
    done = await git.attempt(
        *checkout.flags, "grep", *options, "-e", arguments["pattern"], "--", start or "."
    )
    if done.status not in (0, 1, None):
        raise ToolError(f"The search failed: {done.errors.strip()[:300]}")
    matches, visible = list[str](), dict[str, bool]()
    rest, at = done.output.decode(errors="replace"), 0
    # Each match is path NUL number NUL text LF. A path may hold a line feed; the text cannot.
    while len(matches) <= MAX_MATCHES and (end := rest.find("\n", rest.find("\0", at) + 1)) > at:
        path, number, text = rest[at:end].split("\0", 2)
        at = end + 1
        if path not in visible:
            visible[path] = fits(path) and not paths.refusal(scopes, path, write=False)
        if visible[path]:
            matches.append(f"{path}:{number}:{_clip(text, _MATCH_CHARACTERS)}")
    return _listing(matches, cut=done.status is None)


def _glob(pattern: str) -> Any:
    try:
        return paths.compile_glob(pattern)
    except ValueError as error:
        raise ToolError(str(error)) from None


def _listing(lines: list[str], cut: bool = False) -> Output:
    more = ["[There is more. Narrow the search.]"] if cut or len(lines) > MAX_MATCHES else []
    return Output("\n".join([*lines[:MAX_MATCHES], *more]) or "Nothing matches.")


def _clip(line: str, limit: int) -> str:
    return line.removesuffix("\r") if len(line) <= limit else f"{line[:limit]} [...]"
