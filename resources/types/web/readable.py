"""A program: HTML on standard input, its main text as Markdown on standard output."""

import sys

import trafilatura
from trafilatura.utils import decode_file, load_html


def readable(html: bytes, url: str) -> str:
    # The library takes a fragment without this element for something other than HTML.
    tree = load_html(f"<html>{decode_file(html)}")
    if tree is None:
        return ""
    tree.make_links_absolute(url, handle_failures="discard")
    title = " ".join((tree.findtext(".//title") or "").split())
    text = trafilatura.extract(
        tree, url, output_format="markdown", include_links=True, favor_recall=True
    )
    return "\n\n".join(filter(None, [title, text]))


if __name__ == "__main__":
    sys.stdout.buffer.write(readable(sys.stdin.buffer.read(), sys.argv[1]).encode())
