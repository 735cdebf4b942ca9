"""Reads each kind of file into headings and paragraphs. It imports no Django."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

MAX_UNPACKED_BYTES = 100 * 2**20
MAX_ARCHIVE_FILES = 2000
MAX_PAGES = 5000


class Unreadable(Exception):
    """The message says what is wrong with the file and what to do."""


@dataclass
class Block:
    text: str
    level: int = 0  # Of a heading; 0 for a paragraph.
    anchor: str = ""
    page: int | None = None


@dataclass
class Reading:
    blocks: list[Block] = field(default_factory=list)
    title: str = ""
    note: str = ""


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise Unreadable(
            "This file is not UTF-8 text. Save it as UTF-8 and upload it again."
        ) from None


def text(data: bytes) -> Reading:
    return Reading([Block(part) for part in re.split(r"\n\s*\n", _decode(data))])


def markdown(data: bytes) -> Reading:
    from markdown_it import MarkdownIt

    # Front matter would otherwise be read as a heading, underlined by its closing dashes.
    source = re.sub(r"\A---\n(\w[^\n]*:.*?)\n---\n", r"\1\n\n", _decode(data), flags=re.S)
    lines, tokens = source.split("\n"), MarkdownIt("commonmark").enable("table").parse(source)
    blocks = []
    for index, token in enumerate(tokens):
        if token.level == 0 and token.type == "heading_open":
            words = "".join(child.content for child in tokens[index + 1].children or ())
            blocks.append(Block(words, int(token.tag[1])))
        elif token.level == 0 and token.map:
            blocks.append(Block("\n".join(lines[token.map[0] : token.map[1]])))
    return Reading(blocks)


_SKIPPED = (
    ".//script | .//style | .//template | .//noscript | .//svg | .//nav | .//*[@hidden] | "
    ".//*[@role='navigation'] | ./header[not(.//h1)] | ./footer | .//a[@class='headerlink']"
)
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BREAKS = {*("p", "div", "li", "tr", "dt", "dd", "section", "article", "blockquote", "table")}


def html(data: bytes) -> Reading:
    import lxml.html
    from lxml import etree

    if not (source := _decode(data)).strip():
        return Reading()
    page = lxml.html.document_fromstring(source.encode(), lxml.html.HTMLParser(encoding="utf-8"))
    root = next(iter(page.xpath("//main | //*[@role='main']") or page.xpath("//body")), page)
    for element in root.xpath(_SKIPPED):
        element.drop_tree()
    etree.strip_tags(root, etree.Comment, etree.ProcessingInstruction)
    return Reading([*_html_blocks(root)], " ".join((page.findtext(".//title") or "").split()))


def _html_blocks(root: Any) -> Iterator[Block]:
    from lxml import etree

    pieces: list[str] = []
    walk = etree.iterwalk(root, events=("start", "end"))
    for event, element in walk:
        whole = element.tag in _HEADINGS or element.tag == "pre"
        if whole or element.tag in _BREAKS or element is root:
            yield Block(" ".join("".join(pieces).split()).removesuffix(" |"))
            pieces = []
        if event == "end":
            pieces += [" | " * (element.tag in ("td", "th")), element.tail or ""]
        elif whole:
            walk.skip_subtree()
            ids = element.xpath("@id | .//a/@id | .//a/@name") or element.xpath(
                "parent::section/@id"
            )
            yield Block(
                element.text_content(), _HEADINGS.get(element.tag, 0), str(next(iter(ids), ""))
            )
        else:
            pieces.append(" " if element.tag == "br" else element.text or "")


def pdf(data: bytes) -> Reading:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise Unreadable("This PDF needs a password. Upload a copy without one.") from None
        raise
    if len(document) > MAX_PAGES:
        raise Unreadable(f"This PDF has more than {MAX_PAGES:,} pages. Split it.")
    blocks = []
    for number, page in enumerate(document, 1):
        # PDFium marks a hyphen that only breaks a line with U+FFFE or U+0002.
        words = re.sub("[\ufffe\x02]", "", page.get_textpage().get_text_range())
        blocks.append(Block(words.replace("\r\n", "\n"), page=number))
        page.close()
    blank = sum(not block.text.strip() for block in blocks)
    if blank == len(blocks):
        raise Unreadable(
            "This PDF has no text layer, as with a scan. Run OCR on it and upload it again."
        )
    note = f"Pages with no text layer, which are not searched: {blank} of {len(blocks)}."
    return Reading(blocks, note=note if blank else "")


def docx(data: bytes) -> Reading:
    import docx as word

    # Python never unpacks more than the size that an entry declares.
    members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if len(members) > MAX_ARCHIVE_FILES or sum(m.file_size for m in members) > MAX_UNPACKED_BYTES:
        limits = f"{MAX_UNPACKED_BYTES // 2**20} MB or {MAX_ARCHIVE_FILES:,} files"
        raise Unreadable(f"This file unpacks to more than {limits}. Split it.")
    document = word.Document(io.BytesIO(data))
    levels = {
        style.style_id: int(match[1] or 1)
        for style in document.styles
        if (match := re.fullmatch(r"title|heading (\d)", style.name or "", re.I))
    }
    return Reading([*_word_blocks(document.element.body, levels)])


def _word_blocks(parent: Any, levels: dict[str, int]) -> Iterator[Block]:
    """By element, because python-docx's own text leaves out content controls and insertions."""
    for child in parent:
        kind = str(child.tag).rpartition("}")[2]
        if kind == "p":
            runs = child.xpath(".//w:r[not(ancestor::w:del or ancestor::w:moveFrom)]")
            yield Block("".join(run.text for run in runs), levels.get(child.style, 0))
        elif kind == "tr":
            cells = (" ".join(b.text for b in _word_blocks(cell, levels)) for cell in child)
            yield Block(" | ".join(filter(None, cells)))
        else:
            yield from _word_blocks(child, levels)


READERS: dict[str, Callable[[bytes], Reading]] = {
    "pdf": pdf,
    "docx": docx,
    "markdown": markdown,
    "html": html,
    "text": text,
}
EXTENSIONS = {
    ".pdf": "pdf",
    ".docx": "docx",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".txt": "text",
}
MEDIA_TYPES = {
    "application/pdf": "pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "text/markdown": "markdown",
    "text/html": "html",
    "application/xhtml+xml": "html",
    "text/plain": "text",
}
