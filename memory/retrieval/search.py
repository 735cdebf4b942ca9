"""The one retrieval path, for memories and passages: keywords, fused with meaning if there is any."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from memory.retrieval import keywords, vectors
from monstrum.core import db

P = ParamSpec("P")
T = TypeVar("T")

_FUSION = 60  # Reciprocal rank fusion's usual constant.
_threads = ThreadPoolExecutor(2, thread_name_prefix="search")


def search(
    rows: Any,
    shelves: Sequence[str],
    size: int,
    text: str,
    near: Sequence[int],
    limit: int,
    columns: Sequence[str] = (),
) -> list[Any]:
    """The best of `rows`. The indexes only propose ids: `rows` decides what may be returned.

    `size` is how many rows the shelves hold, and `near` is what `vectors.nearest` found. With
    `columns`, which must include "pk", the results are named tuples.
    """
    scores: dict[int, float] = {}
    for ranking in (keywords.ranked(rows, shelves, size, text)[: vectors.NEAREST], near):
        for place, pk in enumerate(ranking, 1):
            scores[pk] = scores.get(pk, 0) + 1 / (_FUSION + place)
    # Only the nearest have not been checked against `rows` yet, so only they can drop out.
    best = sorted(scores, key=lambda pk: (-scores[pk], pk))[: limit + len(near)]
    found = keywords.among(rows, best)
    found = found.values_list(*columns, named=True) if columns else found.defer("terms", "vector")
    return sorted(found, key=lambda row: best.index(row.pk))[:limit]


async def aside(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `core.db.db`, for reads that are too slow for the threads that every run shares."""

    def work() -> T:
        try:
            return function(*args, **kwargs)
        finally:
            db.release()

    return await asyncio.get_running_loop().run_in_executor(_threads, work)
