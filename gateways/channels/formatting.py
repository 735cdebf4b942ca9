"""Turns Markdown into a platform's markup, in parts that fit its limit.

Text is cut first and marked up afterwards, so the markup of each part is balanced by construction.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, groupby
from typing import Any, ClassVar, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from gateways.channels.messages import Part

_LINKABLE = re.compile(r"(https?://|mailto:)\S{1,500}\Z", re.I)
_STYLES = {"strong": "bold", "heading": "bold", "em": "italic", "s": "strike"}
_ZERO_WIDTH = "\u200b"


class Mark(NamedTuple):
    kind: str  # bold, italic, strike, code, block, link or quote
    detail: str = ""  # A link's address, or a block's language.


class Span(NamedTuple):
    text: str
    marks: tuple[Mark, ...] = ()  # Outermost first.


class Dialect:
    """A platform's markup. The defaults suit those that look like Markdown."""

    limit: ClassVar[int]  # UTF-16 units of markup in one message.
    signs: ClassVar[dict[str, str]] = {}  # What stands on both sides of bold, italic and strike.

    def escape(self, text: str, code: bool) -> str:
        return text

    def link(self, label: str, address: str) -> str:
        return f"{label} ({address})"

    def block(self, code: str, language: str) -> str:
        return f"```{language}\n{code}\n```"

    def wrap(self, mark: Mark, inner: str) -> str:
        if mark.kind == "block":  # These dialects end a block at three backticks, even in a line.
            return self.block(re.sub("``(?=`)", f"``{_ZERO_WIDTH}", inner), mark.detail)
        if mark.kind == "quote":
            return "\n".join(f"> {line}" for line in inner.split("\n"))
        if mark.kind == "link":
            return self.link(inner, mark.detail)
        if mark.kind == "code":
            return f"`` {inner} ``" if "`" in inner else f"`{inner}`"
        sign, core = self.signs[mark.kind], inner.strip()
        return inner.replace(core, sign + core + sign, 1) if core else inner

    def render(self, spans: Sequence[Span], depth: int = 0) -> str:
        pieces = []
        for marks, group in groupby(spans, lambda span: span.marks[depth : depth + 1]):
            if marks:
                pieces.append(self.wrap(marks[0], self.render([*group], depth + 1)))
            else:
                same = [*group]
                code = any(mark.kind in ("code", "block") for mark in same[0].marks)
                pieces.append(self.escape("".join(span.text for span in same), code))
        return "".join(pieces)


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split(markdown: str, dialect: Dialect) -> list[Part]:
    spans = [span for span in _spans(SyntaxTreeNode(_parser().parse(markdown)), ()) if span.text]
    if not any(span.text.strip() for span in spans):
        spans = [Span(markdown)]
    text = "".join(span.text for span in spans)
    starts = [0, *accumulate(len(span.text) for span in spans)]

    def render(start: int, end: int) -> str:
        within = range(bisect_right(starts, start) - 1, bisect_left(starts, end))
        return dialect.render(
            [
                Span(text[max(start, starts[i]) : min(end, starts[i + 1])], spans[i].marks)
                for i in within
            ]
        )

    def cut(start: int) -> int:
        """Where the part that begins here ends: between paragraphs, lines or words if it can."""
        end = min(start + dialect.limit, len(text))
        while True:
            if end < len(text):
                gaps = (text.rfind(gap, (start + end + 1) // 2, end) for gap in ("\n\n", "\n", " "))
                end = next((gap for gap in gaps if gap > start), end)
            size = units(render(start, end))
            if size <= dialect.limit or end == start + 1:
                return end
            end = start + max((end - start) * dialect.limit // size, 1)

    parts, start = [], 0
    while start < len(text):
        end = cut(start)
        if text[start:end].strip():
            parts.append(Part(render(start, end), text[start:end]))
        gap = text[end : end + 2]
        start = end + (2 if gap == "\n\n" else 1 if gap[:1] in ("\n", " ") else 0)
    return parts


def literal(text: str) -> str:
    """Markdown for text that must show as it is, such as a person's name."""
    return re.sub(r"[\\`*_\[\]<>~&|#]", r"\\\g<0>", " ".join(text.split()))


@cache
def _parser() -> Any:
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    return parser.enable(["table", "strikethrough"]).disable("reference")


def _spans(node: Any, marks: tuple[Mark, ...], indent: str = "") -> Iterator[Span]:
    kind = node.type
    if kind == "text":
        yield Span(node.content, marks)
    elif kind in ("softbreak", "hardbreak"):
        yield Span("\n", marks)
    elif kind == "hr":
        yield Span("———", marks)
    elif kind == "code_inline":
        yield Span(node.content, (*marks, Mark("code")))
    elif kind in ("fence", "code_block"):
        language = re.findall(r"\A[\w+#-]{0,20}", node.info, re.A)[0]
        yield Span(node.content.rstrip("\n"), (*marks, Mark("block", language)))
    elif kind == "table":
        yield Span(_table(node), (*marks, Mark("block")))
    elif kind in ("link", "image"):
        yield from _link(node, marks)
    elif kind in ("bullet_list", "ordered_list"):
        for index, item in enumerate(node.children):
            sign = "•" if kind == "bullet_list" else f"{node.attrs.get('start', 1) + index}."
            yield Span(("\n" if index else "") + f"{indent}{sign} ", marks)
            yield from _spans(item, marks, indent + "    ")
    else:
        style = "quote" if kind == "blockquote" else _STYLES.get(kind)
        if style and Mark(style) not in marks:
            marks = (*marks, Mark(style))
        gap = {"root": "\n\n", "blockquote": "\n\n", "list_item": "\n"}.get(kind, "")
        for index, child in enumerate(node.children):
            yield Span(gap if index else "", marks)
            yield from _spans(child, marks, indent)


def _link(node: Any, marks: tuple[Mark, ...]) -> Iterator[Span]:
    """An image becomes a link: a person decides whether to open it."""
    address = node.attrs.get("href") or node.attrs.get("src") or ""
    label = "".join(span.text for child in node.children for span in _spans(child, ()))
    if _LINKABLE.match(address):
        yield Span(label or address, (*marks, Mark("link", address)))
    else:
        yield Span(f"{label} ({address})" if address not in ("", label) else label, marks)


def _table(node: Any) -> str:
    """No platform draws tables, so the columns are lined up in a block of code."""
    rows = [
        ["".join(map(_unmarked, _spans(cell, ()))) for cell in row.children]
        for section in node.children
        for row in section.children
    ]
    widths = [min(max(map(len, column)), 40) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _unmarked(span: Span) -> str:
    links = [m.detail for m in span.marks if m.kind == "link" and m.detail != span.text]
    return span.text + "".join(f" ({address})" for address in links)
