"""Keyword search. The database's full-text index finds candidates, and BM25 orders them.

PostgreSQL's own ranking ignores how rare a word is, and both databases would score every row that
holds any word of the question. So the index is only asked which rows hold a term, with a limit.
The `0002_full_text` migration makes the indexes.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef

from memory.retrieval.terms import query_terms

COMMON = 1000  # A term in this many rows is not followed to the end of its list.
MAX_COMMON_TERMS = 6
CANDIDATES = 100
_K1, _B = 1.2, 0.75  # BM25's usual constants.

_HOLDERS = {
    "sqlite": "SELECT (SELECT json_group_array(rowid) FROM (SELECT rowid FROM {table}_text "
    "WHERE {table}_text MATCH asked.value LIMIT {limit})) FROM json_each(%s) asked ORDER BY key",
    "postgresql": "SELECT array_to_json(array(SELECT id FROM {table} "
    "WHERE search @@ asked.value::tsquery LIMIT {limit}))::text "
    "FROM unnest(%s::text[]) WITH ORDINALITY asked(value, key) ORDER BY key",
}
_SYNTAX = {"sqlite": ('"', " AND ", " OR "), "postgresql": ("'", " & ", " | ")}


def among(rows: Any, ids: Sequence[int]) -> Any:
    """Those of `rows` that have these ids, looked up one by one.

    Given `rows.filter(pk__in=ids)`, SQLite walks all of `rows` instead.
    """
    return rows.model.objects.filter(Exists(rows.filter(pk=OuterRef("pk"))), pk__in=ids)


def ranked(rows: Any, shelves: Sequence[str], size: int, text: str) -> list[int]:
    """The ids of the best `rows`, which lie on these shelves, where there are `size` in all."""
    terms = query_terms(text)
    holders = _holders(rows.model, [[shelves, [term]] for term in terms])
    weights = {
        term: _rarity(len(ids) if len(ids) < COMMON else max(size // 10, COMMON), size)
        for term, ids in zip(terms, holders, strict=True)
        if ids
    }
    lists = {term: ids for term, ids in zip(terms, holders, strict=True) if ids}
    votes = _votes(rows.model, shelves, lists, weights)
    best = sorted(votes, key=votes.__getitem__, reverse=True)[:CANDIDATES]
    held = {pk: text.split() for pk, text in among(rows, best).values_list("pk", "terms")}
    usual = sum(map(len, held.values())) / max(len(held), 1)

    def score(pk: int) -> tuple[float, int]:
        words = held[pk]
        damping = _K1 * (1 - _B + _B * len(words) / usual)
        counts = ((weight, words.count(term)) for term, weight in weights.items())
        return sum(weight * count / (count + damping) for weight, count in counts), pk

    return sorted(held, key=score, reverse=True)


def _votes(
    model: Any, shelves: Sequence[str], lists: dict[str, list[int]], weights: dict[str, float]
) -> dict[int, float]:
    """A first score for each row: the weights of the terms that it is known to hold."""
    rare = [term for term, ids in lists.items() if len(ids) < COMMON]
    common = [term for term in lists if term not in rare][:MAX_COMMON_TERMS]
    known = {term: set(ids) for term, ids in lists.items()}
    if common and len(lists) > 1:
        # The cut lists may miss the rows that matter most: those with other terms of the question.
        narrowed = [[shelves, [term], rare] for term in common] if rare else []
        together, *each = _holders(model, [[shelves, *([term] for term in common)], *narrowed])
        for index, term in enumerate(common):
            known[term].update(together, each[index] if each else ())
    votes: dict[int, float] = {}
    for term, ids in known.items():
        weight = weights[term]
        for pk in ids:
            votes[pk] = votes.get(pk, 0) + weight
    return votes


def _rarity(holders: int, size: int) -> float:
    return math.log(1 + (max(size - holders, 0) + 0.5) / (holders + 0.5))


def _holders(model: Any, queries: list[list[Sequence[str]]]) -> list[list[int]]:
    """For each query, the rows that hold at least one term of each of its groups."""
    quote, both, either = _SYNTAX[connection.vendor]
    asked = [
        both.join(f"({either.join(quote + term + quote for term in group)})" for group in query)
        for query in queries
    ]
    with connection.cursor() as cursor:
        sql = _HOLDERS[connection.vendor].format(table=model._meta.db_table, limit=COMMON)
        # Given JSON, PostgreSQL would expect 100 queries, and spend longer compiling than running.
        cursor.execute(sql, [json.dumps(asked) if connection.vendor == "sqlite" else asked])
        return [json.loads(ids) for (ids,) in cursor.fetchall()]
