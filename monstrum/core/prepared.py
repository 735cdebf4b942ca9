"""SQL that is compiled once, for the few statements that every turn runs.

Building a query costs the ORM several times what running it costs the database. Everything off
the path of a run uses the ORM as usual.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, Generic, TypeVar

from django.db import connection, connections, models

T = TypeVar("T")
Rows = tuple[tuple[Any, ...], ...]


class Param(models.Expression):
    """A named blank in a `Select`'s queryset."""

    def __init__(self, name: str, field: "models.Field[Any, Any] | None" = None) -> None:
        super().__init__(output_field=field or models.BigIntegerField())
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        return "%s", [self]


class Select(Generic[T]):
    """A queryset with `Param` blanks. Calling it with their values gives a list."""

    def __init__(self, build: Callable[[], "models.QuerySet[Any, T]"]) -> None:
        self._build = build

    def __call__(self, **values: Any) -> list[T]:
        return self.load(self.rows(**values))

    def rows(self, **values: Any) -> Rows:
        current = connections["default"]
        _, _, sql, params = self._compiled(current)
        bound = [
            param.output_field.get_db_prep_value(values[param.name], current)
            if isinstance(param, Param)
            else param
            for param in params
        ]
        with current.cursor() as cursor:
            cursor.execute(sql, bound)
            return tuple(cursor.fetchall())

    def load(self, rows: Rows) -> list[T]:
        if not rows:
            return []
        queryset, compiler, _, _ = self._compiled(connections["default"])
        compiler.execute_sql = lambda *args, **kwargs: [rows]
        return list(queryset._iterable_class(queryset))

    def derive(self, build: Callable[[list[T]], Any], size: int = 1024) -> Callable[..., Any]:
        """Read the rows on every call, but run `build` only for rows that were not seen before.

        The rows are the cache key, so no change to them, by any process, can be missed.
        """
        cached = lru_cache(size)(lambda rows: build(self.load(rows)))
        return lambda **values: cached(self.rows(**values))

    def _compiled(self, current: Any) -> tuple[Any, Any, str, Sequence[Any]]:
        known = current.__dict__.setdefault("prepared_selects", {})  # A compiler is per thread.
        if self not in known:
            queryset = self._build()
            compiler = queryset.query.get_compiler(connection=current)
            sql, params = compiler.as_sql()
            queryset.query.get_compiler = lambda *args, **kwargs: compiler  # type: ignore[method-assign]
            known[self] = (queryset, compiler, sql, params)
        return known[self]


def insert(*rows: models.Model) -> None:
    """Insert rows of one model. A generated primary key is not read back."""
    if not rows:
        return
    current = connections["default"]
    fields, sql = _insert_sql(type(rows[0]), len(rows))
    params = [f.get_db_prep_save(f.pre_save(row, True), current) for row in rows for f in fields]
    with current.cursor() as cursor:
        cursor.execute(sql, params)
    for row in rows:
        row._state.adding, row._state.db = False, "default"


def update(
    model: type[models.Model],
    where: Mapping[str, Any],
    values: Mapping[str, Any] | None = None,
    add: Mapping[str, int] | None = None,
) -> bool:
    """Set and add to columns where all of `where` are equal. Says whether a row matched."""
    values, add = values or {}, add or {}
    sql = _update_sql(model, tuple(where), tuple(values), tuple(add))
    return _execute(model, sql, [*values.items(), *add.items(), *where.items()]) > 0


def tally(
    model: type[models.Model],
    key: Mapping[str, Any],
    add: Mapping[str, int],
    initial: Mapping[str, Any] | None = None,
) -> tuple[int, ...]:
    """Add to the counters of the row with this unique key, and return their new values.

    A missing row is made from `initial` and the model's defaults.
    """
    sql, defaults = _tally_sql(model, tuple(key), tuple(add))
    rest = {**defaults, **(initial or {})}
    return _execute(model, sql, [*key.items(), *add.items(), *rest.items()], fetch=True)


def delete(row: models.Model) -> bool:
    """Delete a row that nothing refers to. Says whether it was still there."""
    meta = row._meta
    sql = f"DELETE FROM {meta.db_table} WHERE {_columns(row, [meta.pk.name])[0]} = %s"
    return _execute(row, sql, [(meta.pk.name, row.pk)]) > 0


def _execute(model: Any, sql: str, params: list[tuple[str, Any]], fetch: bool = False) -> Any:
    current, field = connections["default"], model._meta.get_field
    with current.cursor() as cursor:
        cursor.execute(sql, [field(name).get_db_prep_save(v, current) for name, v in params])
        return cursor.fetchall()[0] if fetch else cursor.rowcount


def _columns(model: Any, names: Sequence[str]) -> list[str]:
    return [connection.ops.quote_name(model._meta.get_field(name).column) for name in names]


def _insert_into(model: Any, names: Sequence[str], count: int = 1) -> str:
    row = f"({', '.join(['%s'] * len(names))})"
    columns = ", ".join(_columns(model, names))
    return f"INSERT INTO {model._meta.db_table} ({columns}) VALUES {', '.join([row] * count)}"


@lru_cache(256)
def _insert_sql(model: Any, count: int) -> tuple[list[Any], str]:
    fields = [f for f in model._meta.concrete_fields if f is not model._meta.auto_field]
    return fields, _insert_into(model, [f.name for f in fields], count)


@cache
def _update_sql(model: Any, where: Sequence[str], values: Sequence[str], add: Sequence[str]) -> str:
    changes = [f"{column} = %s" for column in _columns(model, values)]
    changes += [f"{column} = {column} + %s" for column in _columns(model, add)]
    conditions = " AND ".join(f"{column} = %s" for column in _columns(model, where))
    return f"UPDATE {model._meta.db_table} SET {', '.join(changes)} WHERE {conditions}"


@cache
def _tally_sql(model: Any, key: Sequence[str], add: Sequence[str]) -> tuple[str, dict[str, Any]]:
    given = {model._meta.get_field(name) for name in (*key, *add)} | {model._meta.auto_field}
    defaults = {f.name: f.get_default() for f in model._meta.concrete_fields if f not in given}
    table, counters = model._meta.db_table, _columns(model, add)
    sums = ", ".join(f"{c} = {table}.{c} + excluded.{c}" for c in counters)
    head = _insert_into(model, [*key, *add, *defaults])
    conflict = f"ON CONFLICT ({', '.join(_columns(model, key))}) DO UPDATE SET {sums}"
    return f"{head} {conflict} RETURNING {', '.join(counters)}", defaults
