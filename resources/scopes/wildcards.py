from collections.abc import Sequence


def matches(pieces: Sequence[str], text: str) -> bool:
    """Whether `text` is these pieces with anything between them. It never backtracks."""
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    at, end = len(first), len(text) - len(last)
    if at > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for piece in middle:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True
