"""Path rules for a repository. Paths are relative to its root, with `/` between their parts."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from functools import lru_cache
from typing import Any

import bracex
from rest_framework.fields import Field

from bots.tools import Denied, Match
from monstrum.core.errors import Invalid
from monstrum.core.schema import Lines
from resources.models import Resource
from resources.scopes.base import Proposal, Scope, Used

WRITING = ("Write", "Edit")
Scopes = Sequence[dict[str, Any]]  # A path must fit each of them.

_WILDCARD = re.compile(r"[*?\[{]")


def normal(path: str) -> str:
    """Raises `Denied` for a path that leaves the repository. The root is the empty path."""
    clean = posixpath.normpath(path or ".")
    if clean.startswith("/") or clean.split("/")[0] == ".." or len(clean) > 4096:
        raise Denied(f"{path[:200]} is outside the repository. Give a path relative to its root.")
    return "" if clean == "." else clean


@lru_cache(1024)
def compile_glob(pattern: str) -> Callable[[str], bool]:
    """`*` stays within one part of a path; `**` is any number of parts. Raises `ValueError`."""
    try:
        variants = [
            [
                None if part == "**" else re.compile(translate(part)).match
                for part in each.split("/")
            ]
            for each in bracex.expand(pattern, limit=100)
        ]
    except bracex.ExpansionLimitException:
        raise ValueError("The pattern has too many alternatives.") from None
    return lambda path: any(_fits(variant, path.split("/")) for variant in variants)


def _fits(pattern: list[Any], parts: list[str]) -> bool:
    reached = {0}
    for step in pattern:
        if step is None:
            reached = set(range(min(reached), len(parts) + 1))
        elif not (reached := {at + 1 for at in reached if at < len(parts) and step(parts[at])}):
            return False
    return len(parts) in reached


def check_rule(rule: str) -> None:
    try:
        compile_glob(rule)
        if normal(rule) != rule:
            raise ValueError("Write it like docs/** or README.md.")
    except (Denied, ValueError) as error:
        raise Invalid(f"{rule}: {error}") from None


def refusal(scopes: Scopes, path: str, *, write: bool) -> str:
    """Why the path may not be used. Empty when it may."""
    if ".git" in path.casefold().split("/"):
        return f"{path} is inside .git, which is closed."
    for scope in scopes:
        for key in ("paths", "write_paths") if write else ("paths",):
            if scope.get(key) and not any(compile_glob(rule)(path) for rule in scope[key]):
                action = "writing" if write else "reading"
                return (
                    f"No path rule allows {action} {path}. The rules are: {', '.join(scope[key])}."
                )
    return ""


def is_mountable(scope: dict[str, Any]) -> bool:
    """A mount is a whole folder or one file."""
    rules = (*scope.get("paths", ()), *scope.get("write_paths", ()))
    return not any(_WILDCARD.search(_root(rule)) for rule in rules)


def roots(scopes: Scopes, *, write: bool) -> dict[str, bool]:
    """What mountable rules all admit: each root, and whether it is a folder."""
    common = {"": True}
    for scope in scopes:
        for key in ("paths", "write_paths") if write else ("paths",):
            if rules := scope.get(key):
                theirs = {_root(rule): rule.endswith("**") for rule in rules}
                common = {**_within(theirs, common), **_within(common, theirs)}
    return common


def _root(rule: str) -> str:
    return "" if rule == "**" else rule.removesuffix("/**")


def _within(inner: dict[str, bool], outer: dict[str, bool]) -> dict[str, bool]:
    def covered(path: str, folder: bool) -> Iterable[bool]:
        for root, root_is_folder in outer.items():
            below = root_is_folder and (not root or f"{path}/".startswith(f"{root}/"))
            yield below or (path == root and not folder)

    return {path: folder for path, folder in inner.items() if any(covered(path, folder))}


class Paths(Scope):
    """Checks the path as it is written. The executor checks it again, with symlinks resolved."""

    def fields(self, resource: Resource) -> dict[str, Field]:
        return {
            "paths": Lines(
                "src/**",
                each=check_rule,
                label="Readable paths",
                help_text="Empty allows the whole repository.",
            ),
            "write_paths": Lines(
                "docs/**",
                each=check_rule,
                label="Writable paths",
                help_text="Empty allows all that is readable.",
            ),
        }

    def compile(self, scope: dict[str, Any], ask: list[str]) -> dict[str, Any]:
        return scope

    def check(self, rules: dict[str, Any], proposal: Proposal) -> Match | None:
        operation, write = proposal.operation, proposal.operation in WRITING
        if operation == "Bash" and not is_mountable(rules):
            raise Denied("Bash needs path rules that are whole folders or single files.")
        path = normal(proposal.arguments.get("path", ""))
        if (write or operation == "Read") and (reason := refusal([rules], path, write=write)):
            raise Denied(reason)
        named = rules.get("write_paths") or rules.get("paths")
        return Match(", ".join(named), vouched=True) if write and named else None

    def describe(self, scope: dict[str, Any]) -> str:
        labels = {"paths": "Readable", "write_paths": "Writable"}
        return " ".join(
            f"{label}: `{'`, `'.join(scope[key])}`."
            for key, label in labels.items()
            if scope.get(key)
        )

    def narrowest(self, resource: Resource, calls: Sequence[Used]) -> dict[str, Any]:
        written = {normal(call.arguments["path"]) for call in calls if call.operation in WRITING}
        exact = all(not _WILDCARD.search(path) for path in written)
        bash = any(call.operation == "Bash" for call in calls)  # What it wrote is not on record.
        return {"write_paths": sorted(written)} if written and exact and not bash else {}
