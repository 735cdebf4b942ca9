import io
import zipfile

import docx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.knowledge import parsing
from memory.knowledge.parsing import parse


def outline(kind, data):
    return [(p.heading, p.content) for p in parse(kind, data).passages]


def test_markdown_is_cut_at_headings_however_it_was_saved():
    source = (
        "---\ntitle: Guide\n---\n# Ops `guide`\n\nIntro.\n\n## Deploys\n\n```sh\n# not a heading\n"
        "make\n```\n\n## Empty\n\nRollback\n--------\n\n- one\n- two\n"
    )
    expected = [
        ("", "title: Guide"),
        ("Ops guide", "Intro."),
        ("Ops guide › Deploys", "```sh\n# not a heading\nmake\n```"),
        ("Ops guide › Empty", "Empty"),
        ("Ops guide › Rollback", "- one\n- two"),
    ]
    assert outline("markdown", source.encode()) == expected
    assert outline("markdown", source.replace("\n", "\r\n").encode("utf-8-sig")) == expected


def test_html_keeps_the_text_and_its_anchors_and_drops_the_furniture():
    page = """<?xml version="1.0" encoding="utf-8"?><html><title> Café
      guide </title><body><nav>Menu</nav><script>x()</script>
      <h1 id="top">Guide</h1>Loose <b>bold</b><!-- note --> text<br>here
      <section id="ports"><h2>Ports<a class="headerlink">¶</a></h2>
      <table><tr><td>http</td><td>80</td></tr></table><pre>a\n  b</pre>after</section>
      <footer>Imprint</footer></body></html>"""
    parsed = parse("html", page.encode())
    assert parsed.title == "Café guide"
    assert [(p.heading, p.anchor, p.content) for p in parsed.passages] == [
        ("Guide", "top", "Loose bold text here"),
        ("Guide › Ports", "ports", "http | 80\n\na\n  b\n\nafter"),
    ]


def test_word_headings_and_tables_are_read_in_order():
    document, saved = docx.Document(), io.BytesIO()
    document.add_heading("Leave", 1)
    document.add_paragraph("Everyone has ").add_run("30 days.").bold = True
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Oslo", "25"), strict=True):
        cell.text = text
    document.add_heading("Sick days", 2)
    document.add_paragraph("Call in.")
    document.save(saved)
    assert outline("docx", saved.getvalue()) == [
        ("Leave", "Everyone has 30 days.\n\nOslo | 25"),
        ("Leave › Sick days", "Call in."),
    ]


def test_a_pdf_keeps_its_pages_and_says_which_have_no_text(pdf):
    parsed = parse("pdf", pdf("First page", "", "Third page"))
    assert [(p.page, p.content) for p in parsed.passages] == [(1, "First page"), (3, "Third page")]
    assert "no text layer" in parsed.note and "1 of 3" in parsed.note
    assert "has no text layer" in parse("pdf", pdf("", "")).note


def test_an_archive_bomb_is_refused_unread():
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as made:
        made.writestr("word/document.xml", bytes(101 * 2**20))
    assert "unpacks to more than" in parse("docx", bomb.getvalue()).note


@pytest.mark.parametrize(
    ("kind", "data", "note"),
    [
        ("pdf", b"hello", "not a pdf file"),
        ("docx", b"hello", "not a docx file"),
        ("text", "héllo".encode("utf-16"), "not UTF-8"),
        ("html", b" ", "holds no text"),
        ("markdown", b"", "holds no text"),
    ],
)
def test_an_unreadable_file_says_why(kind, data, note):
    parsed = parse(kind, data)
    assert not parsed.passages and note in parsed.note


def test_a_reader_that_takes_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr(parsing, "MAX_SECONDS", 0.001)
    assert "took more than" in parsing.parse_apart("text", b"hello").note


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.text("ab. \n。语😀", max_size=12), st.integers(1, 300)), max_size=8))
def test_cutting_loses_no_character_and_keeps_passages_small(runs):
    source = "".join(text * times for text, times in runs)
    passages = [passage.content for passage in parse("text", source.encode()).passages]
    kept = iter("".join(passages))
    assert all(character in kept for character in "".join(source.split()))
    assert all(len(p.encode()) <= parsing.PASSAGE_BYTES + parsing.OVERLAP_BYTES for p in passages)
