"""Parses the small part of the shell language that rules can vouch for, and writes it back quoted."""

import re
from dataclasses import dataclass, field

MAX_LENGTH = 20_000
MAX_COMMANDS = 20

_TOKEN = re.compile(
    r"""(?P<space>[ \t]+)
      | (?P<operator>&&|\|\||[|;])
      | '(?P<single>[^']*)'
      | "(?P<double>(?:[^"\\]|\\.)*)"
      | \\(?P<escaped>[^\n])
      | (?P<plain>[^ \t\n|;&'"\\<>()$`]+)""",
    re.X | re.S,
)
_REDIRECTION = re.compile(r"2>(?:&1|[ \t]*/dev/null)(?=[ \t|;]|&&|\Z)")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_BARE = re.compile(r"[A-Za-z0-9_@+:,./-][A-Za-z0-9_@+=:,./-]*")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")
_KEYWORDS = {
    *("if", "then", "else", "elif", "fi", "for", "while", "until", "do", "done", "case", "esac"),
    *("in", "function", "select", "time", "coproc", "!", "{", "}", "[[", "]]"),
}
_REFUSED = {
    "$": "Variables and substitutions are not allowed. To pass a literal $, use single quotes.",
    "`": "Command substitution is not allowed.",
    "&": "Background commands are not allowed.",
    "\n": "Write the command on one line.",
    "\\": "A backslash must be followed by a character on the same line.",
    **dict.fromkeys("<>", "Redirections other than 2>&1 and 2>/dev/null are not allowed."),
    **dict.fromkeys("()", "Subshells are not allowed. To pass a parenthesis, quote it."),
    **dict.fromkeys("'\"", "A quote is not closed."),
}


class ShellError(ValueError):
    pass


@dataclass
class Word:
    pieces: list[tuple[str, bool]] = field(default_factory=list)  # (text, was it quoted)

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    redirections: list[str] = field(default_factory=list)
    then: str = ""  # The operator that follows.

    @property
    def argv(self) -> list[str]:
        return [word.text for word in self.words]


def split(line: str) -> list[Command]:
    """Cut a line into commands and words, keeping what was quoted."""
    if len(line) > MAX_LENGTH:
        raise ShellError(f"A command can have {MAX_LENGTH:,} characters at most.")
    if _CONTROL.search(line := line.strip(" \t\r\n")):
        raise ShellError("Control characters are not allowed.")
    commands, word, at = [Command()], None, 0
    while at < len(line):
        if word is None and (redirection := _REDIRECTION.match(line, at)):
            commands[-1].redirections.append("".join(redirection[0].split()))
            at = redirection.end()
            continue
        if not (token := _TOKEN.match(line, at)):
            raise ShellError(_REFUSED[line[at]])
        kind, at = token.lastgroup or "", token.end()
        if kind in ("space", "operator"):
            word = None
            if kind == "operator":
                commands[-1].then = token[0]
                commands.append(Command())
            continue
        if word is None:
            commands[-1].words.append(word := Word())
        text = _unescape(token[kind]) if kind == "double" else token[kind]
        word.pieces.append((text, kind != "plain"))
    if len(commands) > 1 and commands[-2].then == ";" and commands[-1] == Command():
        commands.pop()
        commands[-1].then = ""
    if len(commands) > MAX_COMMANDS:
        raise ShellError(f"At most {MAX_COMMANDS} commands can be joined.")
    for command in commands:
        _check_program(command)
    return commands


def parse(line: str) -> list[Command]:
    """`split`, refusing also whatever a shell would expand."""
    commands = split(line)
    for word in (word for command in commands for word in command.words):
        for index, (text, quoted) in enumerate(word.pieces):
            if quoted:
                continue
            if glob := re.search(r"[*?\[]", text):
                raise ShellError(
                    f"Unquoted globs ({glob[0]}) are not allowed. Name each file, or quote it."
                )
            if index == 0 and text[0] in "~#":
                raise ShellError(
                    f"A word cannot start with an unquoted {text[0]}. Write the path out, or quote it."
                )
            if "{" in text and re.search(r"\{[^{]*(,|\.\.)", word.text):
                raise ShellError(
                    "Brace expansion is not allowed. Write each word out, or quote it."
                )
    return commands


def render(commands: list[Command]) -> str:
    """A line that any common login shell runs as exactly these words."""
    return " ".join(
        piece for c in commands for piece in (*map(quote, c.argv), *c.redirections, c.then) if piece
    )


def quote(word: str) -> str:
    if _BARE.fullmatch(word):
        return word
    # Inside single quotes fish still reads a backslash, and csh a `!`, so those go outside.
    return "'" + re.sub(r"['\\!]", r"'\\\g<0>'", word) + "'"


def _unescape(text: str) -> str:
    def replace(match: re.Match[str]) -> str:
        if match[0] in "$`":
            raise ShellError(_REFUSED[match[0]])
        return {"\n": ""}.get(match[0][1], match[0][1])

    return re.sub(r'\\[$`"\\\n]|[$`]', replace, text)


def _check_program(command: Command) -> None:
    if not command.words or not command.argv[0]:
        raise ShellError("A command is missing.")
    if _ASSIGNMENT.match(program := command.argv[0]):
        raise ShellError("Variable assignments are not allowed.")
    if program in _KEYWORDS:
        raise ShellError(f"Shell keywords such as {program} are not allowed.")
