"""What is known about programs: whose options are harmless, and which ones start other programs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from typing import TypeVar

from resources.scopes import shell

_Word = TypeVar("_Word", bound=str | None)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# No option of these can write or start anything.
_HARMLESS_OPTIONS = _names(
    """basename cat cut df dirname du echo egrep fgrep free grep head id ls lsblk lscpu md5sum
    netstat nl nproc ps pwd readlink realpath sha1sum sha256sum stat tac tail tr uname uptime
    vmstat w wc which who whoami"""
)
_SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")

# These take a script, as a file or as text, in their first argument.
_SHELL = r"(a|ba|da|k|mk|z|c|tc|fi|rba)?sh"
_INTERPRETER = re.compile(
    rf"({_SHELL}|pwsh|python|pypy|perl|ruby|node(js)?|deno|bun|php|lua(jit)?"
    r"|tclsh|expect|Rscript|java|[gmn]?awk|sed|source|\.)[\d.]*"
)
_PLAIN_FLAGS = _names("-n -E -u")
_SCRIPT_VERBS = _names("create eval exec repl run serve task test x")  # Of deno and bun.
# These can make a command of any argument.
_OPEN_ENDED = _names(
    """alias at batch declare ed emacs eval ex export gdb less local ltrace make man more mysql nc
    ncat npx bunx nsenter nvim parallel pkexec psql read rsh runuser screen script set sg socat sqlite3
    ssh strace su systemd-run tmux trap typeset unshare uvx vi view vim watch"""
)


@dataclass(frozen=True)
class _Wrapper:
    flags: frozenset[str] = frozenset()
    valued: frozenset[str] = frozenset()  # Options that take the next word.
    operands: int = 0  # Words between the options and the program.


_CONTAINER_EXEC = _Wrapper(_names("-i -t -it -T"), _names("-u -w -n -c"), 1)
_WRAPPERS: dict[str, _Wrapper] = {
    "sudo": _Wrapper(_names("-n -E -H"), _names("-u -g")),
    "doas": _Wrapper(_names("-n"), _names("-u")),
    "env": _Wrapper(_names("-i"), _names("-u")),
    "timeout": _Wrapper(valued=_names("-s -k"), operands=1),
    "nice": _Wrapper(valued=_names("-n")),
    "ionice": _Wrapper(valued=_names("-c -n")),
    "xargs": _Wrapper(_names("-0 -r"), _names("-n")),
    **dict.fromkeys(("chroot", "flock", "taskset", "chrt"), _Wrapper(operands=1)),
    **dict.fromkeys(_names("builtin busybox command exec nohup setsid stdbuf time"), _Wrapper()),
}
# Programs with subcommands, and those subcommands that start something.
_SUBCOMMANDS: dict[str, frozenset[str]] = {
    **dict.fromkeys(("docker", "podman", "nerdctl", "docker-compose"), _names("exec run create")),
    **dict.fromkeys(("kubectl", "oc"), _names("exec run debug")),
    **dict.fromkeys(
        ("npm", "pnpm", "yarn", "uv", "poetry", "pipx", "cargo", "go"), _names("exec run x dlx")
    ),
    "git": _names("bisect config submodule"),
    "ip": _names("exec"),
}
_GROUPS = _names("compose container netns tool vrf")
_FIND_ACTIONS = _names("-exec -execdir -ok -okdir")

# Further programs, and subcommands, that obey what they read.
_CONSOLES = _names("R crontab ftp irb mariadb mongo mongosh newgrp redis-cli sftp telnet")
_ATTACHING = _names("attach rsh start -b -batch")
_CONTAINER_TOOLS = ("docker", "podman", "nerdctl", "kubectl", "oc")
_INPUT = re.compile(r"(-[A-Za-z]*f|--file=)?-|.*/(stdin|fd/0)")
# By interpreter, the options after which the next operand is still its script.
_BEFORE_SCRIPT = {
    _SHELL: r"-[eluvx]*c?",
    "python|pypy": r"-[BEIu]*c?",
    "perl|ruby": r"-[alnpw]*e?",
    "node(js)?": r"-[ep]",
    "deno|bun": r"eval|run",
    "php": r"-r",
    "java": r"-jar",
}


class OpensShell(ValueError):
    pass


def has_harmless_options(program: str) -> bool:
    folder, _, name = program.rpartition("/")
    return name in _HARMLESS_OPTIONS and folder in _SYSTEM_FOLDERS


def innermost(words: Sequence[str | None]) -> str:
    """The program that a rule finally runs. None stands for a word with a wildcard.

    Raises `OpensShell` if the model could choose that program, or its script.
    """
    if not words or (program := words[0]) is None:
        raise OpensShell("the program must be written out")
    name, rest = program.rpartition("/")[2], words[1:]
    if name == "xargs":
        rest = [*rest, None]  # It adds whatever it reads.
    if name in ("deno", "bun") and rest and rest[0] in _SCRIPT_VERBS:
        _check_script(f"{name} {rest[0]}", rest[1:])
    elif _INTERPRETER.fullmatch(name):
        _check_script(name, rest)
    elif name in _OPEN_ENDED and (None in rest or not rest):
        raise OpensShell(f"{name} can run whatever it is given")
    elif name in _WRAPPERS:
        return _unwrap(name, _WRAPPERS[name], rest)
    elif name in _SUBCOMMANDS and None in rest:
        return _check_subcommand(name, rest) or program
    elif name in ("tar", "gtar") and rest and rest[0] is None:
        raise OpensShell(f"{name} reads its first word as options, and one of them runs a program")
    elif name == "find" and _FIND_ACTIONS.intersection(rest):
        for index, word in enumerate(rest):
            if word in _FIND_ACTIONS:
                innermost([None if each == "{}" else each for each in rest[index + 1 :]])
    return program


def _check_script(name: str, words: Sequence[str | None]) -> None:
    if [*words] == ["--version"]:
        return
    operands = [word for word in words if word not in _PLAIN_FLAGS]
    from_input = {"-", "-s", "-i", "/dev/stdin", "/dev/fd/0"}.intersection(words[:1])
    if from_input or all(word and word.startswith("-") for word in words):
        raise OpensShell(f"{name} would read its script from its input")
    if None in words and (operands[0] is None or operands[0].startswith("-")):
        raise OpensShell(f"the script that {name} runs must be written out, as its first argument")


def _past_options(name: str, wrapper: _Wrapper, words: Sequence[_Word]) -> Sequence[_Word]:
    """The words from the wrapped program on, or from the first option that is not known."""
    at, operands = 0, wrapper.operands
    while at < len(words):
        word: str | None = words[at]
        if word in wrapper.valued and None not in words[at + 1 : at + 2]:
            at += 2
        elif (
            word in wrapper.flags
            or word == "--"
            or (word and name in ("env", "sudo") and "=" in word[1:])
        ):
            at += 1
        elif operands and not (word and word.startswith("-")):
            at, operands = at + 1, operands - 1
        else:
            break
    return words[at:]


def _unwrap(name: str, wrapper: _Wrapper, words: Sequence[str | None]) -> str:
    if not (inner := _past_options(name, wrapper, words)):
        if None in words or name == "chroot":
            raise OpensShell(f"the program that {name} runs must be written out")
        return name
    if (word := inner[0]) and word.startswith("-"):
        if None in words or words[-1] == word:
            raise OpensShell(f"it is not known what {name} does with {word}")
        return name
    return innermost(inner)


def _check_subcommand(name: str, words: Sequence[str | None]) -> str | None:
    at = 0
    while (word := words[at]) is not None:
        if word in _SUBCOMMANDS[name]:
            if word == "exec" and name in ("kubectl", "oc") and "--" not in words:
                # Otherwise a wildcard could supply the `--`, and what follows it is what runs.
                raise OpensShell(f"the program that {name} exec runs must follow a --")
            if word == "exec" and name.startswith(_CONTAINER_TOOLS):
                return _unwrap(f"{name} exec", _CONTAINER_EXEC, words[at + 1 :])
            raise OpensShell(f"{name} {word} can run whatever it is given")
        after_option = (
            at and (previous := words[at - 1] or "").startswith("-") and "=" not in previous
        )
        maybe_a_value = after_option and words[at - 1] != "--no-pager"
        if not (word.startswith("-") or word in _GROUPS or maybe_a_value):
            return None
        at += 1
    raise OpensShell(f"the subcommand of {name} must be written out")


def obeys_input(argv: Sequence[str]) -> bool:
    """Whether the command may run what is piped into it. An option that is not known means yes."""
    if not argv or argv[0].startswith("-"):
        return True
    name, rest = argv[0].rpartition("/")[2], argv[1:]
    if _INTERPRETER.fullmatch(name):
        return not _has_fixed_script(name.rstrip("0123456789."), rest)
    if name in _WRAPPERS:
        return obeys_input(_past_options(name, _WRAPPERS[name], rest))
    for at, word in enumerate(rest, 1):
        if name in _SUBCOMMANDS and word in _SUBCOMMANDS[name] | _ATTACHING:
            if word == "exec" and name.startswith(_CONTAINER_TOOLS):
                return obeys_input(_past_options(name, _CONTAINER_EXEC, rest[at:]))
            return True
        if name == "find" and word in _FIND_ACTIONS:
            action = [*takewhile(lambda each: each not in (";", "+"), rest[at:])]
            if _FIND_ACTIONS.intersection(action) or obeys_input(action):
                return True
    return name in _OPEN_ENDED or name in _CONSOLES


def _has_fixed_script(name: str, words: Sequence[str]) -> bool:
    if name.endswith(("awk", "sed")):  # Their script is in their input only if a word says so.
        return not any(map(_INPUT.fullmatch, words))
    if name.startswith("py") and [*words[:2]] == ["-m", "json.tool"]:
        return True
    known = next((value for key, value in _BEFORE_SCRIPT.items() if re.fullmatch(key, name)), "")
    rest = [*dropwhile(lambda word: word != "-" and re.fullmatch(known, word), words)]
    if not rest or rest[0].startswith(("-", "+")) or rest[0] == "repl" or _INPUT.fullmatch(rest[0]):
        return False
    if re.fullmatch(_SHELL, name) and any("c" in word for word in words[: -len(rest)]):
        try:  # The commands of `sh -c` inherit its input.
            return not any(obeys_input(command.argv) for command in shell.parse(rest[0]))
        except shell.ShellError:
            return False
    return True
