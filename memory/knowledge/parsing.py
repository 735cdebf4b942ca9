"""Cuts a file into passages. It imports no Django.

This runs as a process of its own, so that a hostile file can hang, swell or crash only that.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec

from memory.knowledge.formats import READERS, Block, Unreadable
from memory.retrieval.terms import terms_of
from monstrum.core.text import storable

PASSAGE_BYTES = 1200  # In UTF-8, so that a Chinese passage holds about as much as an English one.
OVERLAP_BYTES = 200
MAX_PASSAGES = 50_000
MAX_SECONDS = 300
MAX_MEMORY_BYTES = 3 * 2**30

# From the best place to cut to the worst. Every character stays, on one side or the other.
_CUTS = [re.compile(p) for p in (r"(?<=[.!?]\s)|(?<=[。！？])", r"(?<=\n)", r"(?<=\s)")]


class Piece(msgspec.Struct):
    content: str
    terms: str
    heading: str
    anchor: str
    page: int | None


class Parsed(msgspec.Struct):
    passages: list[Piece] = []
    title: str = ""
    note: str = ""  # With no passages: why there are none.


def parse_apart(kind: str, data: bytes) -> Parsed:
    """`parse`, in a child process that is given no secret. It blocks until that has ended."""
    command = [sys.executable, "-P", "-m", __name__, kind]
    try:
        done = subprocess.run(
            command, input=data, capture_output=True, timeout=MAX_SECONDS, env=_environment()
        )
    except subprocess.TimeoutExpired:
        return Parsed(note=f"Reading this file took more than {MAX_SECONDS} s. Split it.")
    if done.returncode:
        return Parsed(
            note=f"The {kind} reader crashed on this file. Save a new copy and upload that."
        )
    return msgspec.json.decode(done.stdout, type=Parsed)


def _environment() -> dict[str, str]:

    kept = {
        name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ
    }
    # NumPy, which a reader may import, reserves address space for each thread.
    return {**kept, "PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}


def parse(kind: str, data: bytes) -> Parsed:
    try:
        reading = READERS[kind](data)
        passages = []
        for piece in _passages(reading.blocks):
            passages.append(piece)
            if len(passages) > MAX_PASSAGES:
                raise Unreadable(f"This file makes more than {MAX_PASSAGES:,} passages. Split it.")
    except Unreadable as error:
        return Parsed(note=str(error))
    except MemoryError:
        return Parsed(note="This file needs too much memory to read. Split it.")
    except Exception as error:  # Each library has errors of its own for a damaged file.
        return Parsed(note=f"This is not a {kind} file, or it is damaged ({type(error).__name__}).")
    if not passages:
        return Parsed(note="This file holds no text.")
    return Parsed(passages, storable(reading.title)[:300], reading.note)


def _placed(blocks: Iterable[Block]) -> Iterator[tuple[tuple[str, str, int | None], str]]:
    """Each paragraph, with the headings above it, their anchor and its page."""
    path: dict[int, str] = {}
    anchor, bare = "", ""
    for block in (*blocks, Block("", 1)):
        words = storable(block.text).strip("\n").rstrip()
        if block.level:
            if bare and block.level <= max(path):  # A heading with nothing under it is text too.
                yield (" › ".join(path.values())[-500:], anchor, None), bare
            bare = " ".join(words.split())
            path = {level: name for level, name in path.items() if level < block.level}
            path.update({block.level: bare} if bare else {})
            anchor = storable(block.anchor)[:200]
        elif words:
            bare = ""
            yield (" › ".join(path.values())[-500:], anchor, block.page), words


def _passages(blocks: Iterable[Block]) -> Iterator[Piece]:
    """A passage never crosses a heading or a page, so its citation is exact."""
    for (heading, anchor, page), group in groupby(_placed(blocks), key=lambda item: item[0]):
        for content in _pack(part for _, words in group for part in _split(words + "\n\n")):
            yield Piece(content, " ".join(terms_of(f"{heading}\n{content}")), heading, anchor, page)


def _split(words: str, depth: int = 0) -> Iterator[str]:
    if len(words.encode()) <= PASSAGE_BYTES:
        yield words
    elif depth == len(_CUTS):
        step = PASSAGE_BYTES // 4
        yield from (words[at : at + step] for at in range(0, len(words), step))
    else:
        for part in _CUTS[depth].split(words):
            yield from _split(part, depth + 1)


def _pack(parts: Iterable[str]) -> Iterator[str]:
    current, size, last = "", 0, ""
    for part in parts:
        if size + len(part.encode()) > PASSAGE_BYTES and part.strip() and current.strip():
            yield current.strip()
            current = last if len(last.encode()) <= OVERLAP_BYTES else ""
            size = len(current.encode())
        if part.strip() or size < PASSAGE_BYTES:
            current, size, last = current + part, size + len(part.encode()), part
    if current.strip():
        yield current.strip()


def main() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    sys.stdout.buffer.write(msgspec.json.encode(parse(sys.argv[1], sys.stdin.buffer.read())))


if __name__ == "__main__":
    main()
