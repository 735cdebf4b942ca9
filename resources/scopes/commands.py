"""Command rules: parse to argv, match word by word, and run exactly what was matched."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product, takewhile
from typing import Any

from rest_framework import serializers

from bots.tools import Denied, Match
from monstrum.core.errors import Invalid
from monstrum.core.schema import Lines
from resources.models import Resource
from resources.scopes import programs, shell, wildcards
from resources.scopes.base import Proposal, Scope, Used

MAX_OPTIONAL_WORDS = 6
_MAX_RULES_SHOWN = 40
_PARENT = re.compile(r"(?<!\.)\.\.(?:/|\Z)")
_INNER_WORD = re.compile(r"""[^\s;&|()`'"]+""")

# A word of a rule, as the literal pieces between its wildcards. ("", "") is a bare `*`.
Pattern = tuple[str, ...]
_ANY: Pattern = ("", "")


@dataclass(frozen=True)
class Rule:
    text: str
    words: tuple[Pattern, ...]
    open_ended: bool  # It ends in a bare `*`, which is not among `words`.
    any_options: bool

    def admits(self, argv: Sequence[str]) -> bool:
        fixed, further = argv[: len(self.words)], argv[len(self.words) :]
        if len(fixed) < len(self.words) or (further and not self.open_ended):
            return False
        return all(map(_fits, self.words, fixed)) and not any(
            _PARENT.search(word) or (word.startswith("-") and not self.any_options)
            for word in further
        )


def _fits(pattern: Pattern, word: str) -> bool:
    if len(pattern) == 1:
        return word == pattern[0]
    if _PARENT.search(word) or (word.startswith("-") and not pattern[0]):
        return False
    return wildcards.matches(pattern, word)


def _variants(text: str) -> Iterator[list[Pattern]]:
    """The rule's words, once for each choice of its optional words."""
    commands = shell.split(text)
    if len(commands) > 1 or commands[0].redirections:
        raise shell.ShellError("A rule is one command. Give each part of a pipeline its own rule.")
    choices: list[list[list[Pattern]]] = []
    for word in commands[0].words:
        (first, first_quoted), (last, last_quoted) = word.pieces[0], word.pieces[-1]
        optional = first[:1] == "[" and last[-1:] == "]" and not (first_quoted or last_quoted)
        pieces = [""]
        for piece, quoted in word.pieces:
            head, *more = [piece] if quoted else piece.split("*")
            pieces[-1:] = [pieces[-1] + head, *more]
        if optional:
            pieces[0] = pieces[0][1:]
            pieces[-1] = pieces[-1][:-1]
        choices.append([[tuple(pieces)], []] if optional else [[tuple(pieces)]])
    if sum(len(choice) > 1 for choice in choices) > MAX_OPTIONAL_WORDS:
        raise shell.ShellError(f"A rule can have {MAX_OPTIONAL_WORDS} optional words at most.")
    for chosen in product(*choices):
        yield [word for words in chosen for word in words]


@lru_cache(8192)
def compile_rule(text: str) -> Sequence[Rule]:
    """Raises `Invalid` for a rule that is malformed, or that would hand out a shell."""
    rules = []
    try:
        for words in _variants(text):
            program = programs.innermost([word[0] if len(word) == 1 else None for word in words])
            open_ended = words[-1] == _ANY
            fixed = tuple(words[:-1] if open_ended else words)
            rules.append(Rule(text, fixed, open_ended, programs.has_harmless_options(program)))
    except shell.ShellError as error:
        raise Invalid(f"{text}: {error}") from None
    except programs.OpensShell as error:
        raise Invalid(
            f"{text} would allow any command: {error}. If you mean that, turn on unrestricted."
        ) from None
    return rules


def _check_pipes(commands: list[shell.Command]) -> None:
    """A rule vouches for a command's words, and not for further commands in its input."""
    for before, command in pairwise(commands):
        if before.then == "|" and programs.obeys_input(command.argv):
            shown = " ".join(map(shell.quote, command.argv))[:300]
            raise Denied(
                f"Nothing can be piped into `{shown}`: it could run its input as commands."
            )


def _resembles(words: Sequence[Pattern], argv: Sequence[str]) -> bool:
    """For `ask` rules, which must be hard to step around: its words appear in this order."""
    program, *others = [word for word in words if word != _ANY] or [_ANY]
    remaining = iter(argv)
    name = (program[0].rpartition("/")[2], *program[1:])
    return any(wildcards.matches(name, word.rpartition("/")[2]) for word in remaining) and all(
        any(wildcards.matches(pattern, word) for word in remaining) for pattern in others
    )


@dataclass(frozen=True)
class _Rules:
    by_start: dict[tuple[str, ...], list[Rule]]  # By the words before their first wildcard.
    longest: int
    by_program: dict[str, list[str]]
    ask: list[tuple[str, list[Pattern]]]
    unrestricted: bool


class Commands(Scope):
    """Limits the argument `command`."""

    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        return {
            "commands": Lines(
                "df *\ncat /var/log/*",
                label="Allowed commands",
                each=compile_rule,
                help_text="One rule per line. A * stays inside one argument; a last * admits further "
                "arguments. With no rules, every command needs a person's approval.",
            ),
            "unrestricted": serializers.BooleanField(
                required=False, label="Unrestricted: allow any command, a free shell"
            ),
        }

    def accepts_ask(self, rule: str) -> bool:
        try:
            return bool(list(_variants(rule)))
        except shell.ShellError as error:
            raise Invalid(f"{rule}: {error}") from None

    def compile(self, scope: dict[str, Any], ask: list[str]) -> _Rules:
        by_start, by_program = defaultdict(list), defaultdict(list)
        for rule in (rule for text in scope.get("commands", ()) for rule in compile_rule(text)):
            start = tuple(word[0] for word in takewhile(lambda word: len(word) == 1, rule.words))
            by_start[start].append(rule)
            by_program[start[0]].append(rule.text)
        return _Rules(
            by_start=dict(by_start),
            longest=max(map(len, by_start), default=0),
            by_program={name: [*dict.fromkeys(texts)] for name, texts in by_program.items()},
            ask=[(text, words) for text in ask for words in _variants(text)],
            unrestricted=scope.get("unrestricted") is True,
        )

    def check(self, rules: _Rules, proposal: Proposal) -> Match | None:
        if "command" not in proposal.arguments:
            return None
        if not (rules.unrestricted or rules.by_program):
            return Match(ask="The binding has no command rules, so each command needs approval.")
        commands: list[shell.Command] = []
        try:
            commands = shell.parse(proposal.arguments["command"])
            matched = [self._admitting(rules, command.argv) for command in commands]
            _check_pipes(commands)
        except (shell.ShellError, Denied) as refusal:
            if not rules.unrestricted:
                raise Denied(str(refusal)) from None
            unreadable = rules.ask and not commands
            why = "The command is too complex to compare with the ask rules." if unreadable else ""
            return Match("unrestricted", ask=why or self._why_ask(rules, commands))
        return Match(
            rule=", ".join(dict.fromkeys(matched)),
            vouched=True,
            ask=self._why_ask(rules, commands),
            arguments={**proposal.arguments, "command": shell.render(commands)},
        )

    def describe(self, scope: dict[str, Any]) -> str:
        if scope.get("unrestricted"):
            return "Any command."
        if not (rules := scope.get("commands")):
            return "Each command needs a person's approval."
        more = " and more" if len(rules) > _MAX_RULES_SHOWN else ""
        return f"Allowed commands: {', '.join(f'`{rule}`' for rule in rules[:_MAX_RULES_SHOWN])}{more}."

    def narrowest(self, resource: Resource, calls: Sequence[Used]) -> dict[str, Any]:
        """Each command as a literal rule."""
        try:
            lines = dict.fromkeys(call.arguments["command"] for call in calls)
            commands = [command for line in lines for command in shell.parse(line)]
        except (KeyError, shell.ShellError):
            return {}
        rules = {" ".join(map(shell.quote, command.argv)) for command in commands}
        return {"commands": sorted(rules), "unrestricted": False}

    def widen(self, resource: Resource, scope: dict[str, Any], call: Used) -> dict[str, Any]:
        """Adds only those commands of a pipeline that no rule admits."""
        held = [rule for text in scope["commands"] for rule in compile_rule(text)]
        missing = [
            text
            for text in self.narrowest(resource, [call]).get("commands", ())
            if not any(rule.admits(shell.parse(text)[0].argv) for rule in held)
        ]
        return {"commands": [*scope["commands"], *missing]}

    def _admitting(self, rules: _Rules, argv: list[str]) -> str:
        for length in range(min(len(argv), rules.longest), 0, -1):
            for rule in rules.by_start.get(tuple(argv[:length]), ()):
                if rule.admits(argv):
                    return rule.text
        candidates = rules.by_program.get(argv[0], [])
        shown = " ".join(map(shell.quote, argv))[:300]
        if not candidates:
            raise Denied(f"No command rule allows `{shown}`.")
        near = ", ".join(f"`{text}`" for text in candidates[:5])
        raise Denied(
            f"No command rule allows `{shown}`. It does not fit {near}: a * never matches `..`, "
            "and matches options only for a few harmless programs."
        )

    def _why_ask(self, rules: _Rules, commands: list[shell.Command]) -> str:
        lines = [command.argv for command in commands]
        # One argument may hold a whole command, as in `sh -c '...'` or `ssh db '...'`.
        lines += [_INNER_WORD.findall(" ".join(argv)) for argv in lines]
        for text, words in rules.ask:
            if any(_resembles(words, argv) for argv in lines):
                return f"Commands like `{text}` need approval."
        return ""
