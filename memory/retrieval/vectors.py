"""Nearest neighbours without a database extension: one byte per dimension, compared in memory."""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Max

CACHE_BYTES = 512 * 2**20
NEAREST = 50
_BLOCK = 2048  # Rows that are widened to floats at a time.


@dataclass(frozen=True)
class Probe:
    """A question's embedding. Only rows of the same generation were made by the same model."""

    generation: int
    vector: bytes


@dataclass(frozen=True)
class _Matrix:
    stamp: object
    ids: list[int]
    values: Any
    norms: Any


_lock = threading.Lock()
_matrices: OrderedDict[object, _Matrix] = OrderedDict()


def pack(vector: Sequence[float]) -> bytes:
    """Only the direction matters, so the largest component is scaled to 127."""
    import numpy as np

    values = np.asarray(vector, np.float64)
    return np.rint(values * (127 / (np.abs(values).max() or 1))).astype(np.int8).tobytes()


def nearest(model: Any, shelves: Sequence[str], probe: Probe) -> list[int]:
    """The ids of the rows on these shelves, by falling cosine similarity."""
    import numpy as np

    matrix = _matrix(model, shelves, probe)
    if not matrix.ids:
        return []
    asked = np.frombuffer(probe.vector, np.int8).astype(np.float32)
    # Not `@`, which may hand each block to BLAS threads that spin on every core.
    products = [np.einsum("ij,j->i", block, asked) for block in _blocks(matrix.values)]
    scores = np.concatenate(products) / matrix.norms
    best = np.argpartition(-scores, min(NEAREST, len(scores) - 1))[:NEAREST]
    return [matrix.ids[at] for at in best[np.argsort(-scores[best])] if scores[at] > 0]


def _blocks(values: Any) -> Any:
    return (values[at : at + _BLOCK].astype("float32") for at in range(0, len(values), _BLOCK))


def _matrix(model: Any, shelves: Sequence[str], probe: Probe) -> _Matrix:
    """The stamp is read on every search, so a change by any process is seen."""
    rows = model.objects.filter(shelf__in=shelves, generation=probe.generation).order_by()
    stamp = (probe.generation, rows.aggregate(count=Count("*"), last=Max("embedded_at")))
    key = (model, tuple(shelves), len(probe.vector))
    matrix = _matrices.get(key)
    if matrix is None or matrix.stamp != stamp:
        matrix = _load(rows, len(probe.vector), stamp)
    with _lock:
        _matrices[key] = matrix
        _matrices.move_to_end(key)
        while len(_matrices) > 256 or (
            len(_matrices) > 1 and sum(m.values.nbytes for m in _matrices.values()) > CACHE_BYTES
        ):
            _matrices.popitem(last=False)
    return matrix


def _load(rows: Any, dimensions: int, stamp: object) -> _Matrix:
    import numpy as np

    found = [row for row in rows.values_list("pk", "vector") if len(row[1]) == dimensions]
    values = np.frombuffer(b"".join(vector for _, vector in found), np.int8).reshape(-1, dimensions)
    norms = [np.linalg.norm(block, axis=1) for block in _blocks(values)]
    lengths = np.maximum(np.concatenate(norms), 1) if found else None
    return _Matrix(stamp, [pk for pk, _ in found], values, lengths)
