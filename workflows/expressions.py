"""`{{ }}` templates and conditions.

Jinja only parses them. This interpreter knows a few of its node types and sees nothing but JSON
values, so there are no calls, attributes of Python objects, loops or repetition to escape through.
"""

import json
import operator
import shlex
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote

import msgspec
from jinja2 import Environment, TemplateSyntaxError
from jinja2 import nodes as n

MAX_SOURCE = 20_000
MAX_PARTS = 1000  # Of one parsed template.
MAX_DEPTH = 40
MAX_VALUE = 1_000_000  # Characters of a value's JSON.
MAX_WORK = 20 * MAX_VALUE  # Characters that one evaluation may handle.


class ExpressionError(Exception):
    pass


class _Missing(ExpressionError):
    pass


def text_of(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _fits(size: float) -> None:
    if size > MAX_VALUE:
        raise ExpressionError(f"A value can have {MAX_VALUE:,} characters at most.")


def _join(items: list[Any], separator: str = ", ") -> str:
    _fits(len(items) * len(separator))
    return separator.join(map(text_of, items))


def _replace(text: str, old: str, new: str) -> str:
    _fits(str.count(text, old) * len(new))
    return text.replace(old, new)


def _number(value: Any) -> float:
    if not isinstance(value, int | float) or not abs(value) <= 1e18:
        raise ExpressionError(f"{text_of(value)[:40]!r} is no usable number. Try the filter int.")
    return value


FILTERS: dict[str, Callable[..., Any]] = {
    "length": len,
    "lower": lambda value: text_of(value).lower(),
    "upper": lambda value: text_of(value).upper(),
    "trim": lambda value: text_of(value).strip(),
    "truncate": lambda value, length: text_of(value)[:length],
    "replace": _replace,
    "split": lambda text, separator=None: str.split(text, separator),
    "lines": lambda text: [line.strip() for line in str.splitlines(text) if line.strip()],
    "join": _join,
    "first": lambda items: items[0],
    "last": lambda items: items[-1],
    "pluck": lambda items, key: [item[key] for item in items],
    "sort": sorted,
    "sum": lambda items: sum(map(_number, items)),
    "int": lambda value: _number(int(value if str(value).strip().isdigit() else float(value))),
    "float": lambda value: _number(float(value)),
    "round": lambda value, digits=0: round(float(_number(value)), digits),
    "string": text_of,
    "tojson": lambda value: json.dumps(value, ensure_ascii=False),
    "fromjson": msgspec.json.decode,
    "quote": lambda value: shlex.quote(text_of(value)),
    "urlencode": lambda value: quote(text_of(value), safe=""),
}
_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "lteq": operator.le,
    "gt": operator.gt,
    "gteq": operator.ge,
    "in": lambda part, whole: part in whole,
    "notin": lambda part, whole: part not in whole,
}
_KNOWN = (
    *(n.Output, n.TemplateData, n.Const, n.Name, n.Getattr, n.Getitem, n.List, n.Dict, n.Pair),
    *(n.Add, n.Sub, n.Mul, n.Div, n.FloorDiv, n.Mod, n.Neg, n.Concat),
    *(n.And, n.Or, n.Not, n.Compare, n.Operand, n.CondExpr, n.Filter),
)


@cache
def _parser() -> Environment:
    # No text holds NUL, so `{%` and `{#` are ordinary characters.
    return Environment("\0%", "%\0", comment_start_string="\0#", keep_trailing_newline=True)


@lru_cache(4096)
def parse(source: str) -> list[Any]:
    """The parts of a template: texts and expressions."""
    if len(source) > MAX_SOURCE:
        raise ExpressionError(f"A template can have {MAX_SOURCE:,} characters at most.")
    try:
        body = _parser().parse(source).body
        if sum(1 for each in body for _ in _checked(each, 0)) > MAX_PARTS:
            raise ExpressionError("The template has too many parts. Split it over several nodes.")
    except TemplateSyntaxError as error:
        raise ExpressionError(f"The template is not valid: {error.message}") from None
    except (RecursionError, ValueError):
        raise ExpressionError("The template is too complex.") from None
    return [part for each in body for part in each.iter_child_nodes()]


def _checked(node: Any, depth: int) -> Iterator[Any]:
    if depth > MAX_DEPTH:
        raise ExpressionError("The template is too complex.")
    if type(node) not in _KNOWN:
        raise ExpressionError(f"A template cannot use a {type(node).__name__}. Try a filter.")
    if isinstance(node, n.Filter) and node.name not in (*FILTERS, "default"):
        raise ExpressionError(f"There is no filter {node.name}. Use default, {', '.join(FILTERS)}.")
    if isinstance(node, n.Filter) and (node.dyn_args or node.dyn_kwargs):
        raise ExpressionError("Write out the arguments of a filter.")
    yield node
    for child in node.iter_child_nodes():
        yield from _checked(child, depth + 1)


def as_template(expression: str) -> str:
    """A condition may be written with or without its braces."""
    expression = expression.strip()
    template = expression if expression.startswith("{{") else f"{{{{ {expression} }}}}"
    if len(parse(template)) != 1:
        raise ExpressionError("Write one expression, such as input.count > 3.")
    return template


def references(value: Any) -> Iterator[list[str]]:
    """The paths that the templates in a value read, such as ["nodes", "look", "output"]."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from references(each)
    elif isinstance(value, str):
        for part in parse(value):
            yield from _paths(part)


def _paths(node: Any) -> Iterator[list[str]]:
    if path := _path(node):
        yield path
    else:
        for child in node.iter_child_nodes():
            yield from _paths(child)


def _path(node: Any) -> list[str]:
    if isinstance(node, n.Name):
        return [node.name]
    if isinstance(node, n.Getattr) and (head := _path(node.node)):
        return [*head, node.attr]
    if isinstance(node, n.Getitem) and isinstance(node.arg, n.Const) and (head := _path(node.node)):
        return [*head, str(node.arg.value)]
    return []


class Evaluator:
    """Renders the settings of one step, within one allowance of work."""

    def __init__(self, scope: Mapping[str, Any]) -> None:
        self.scope = scope
        self.work = 0

    def render(self, value: Any) -> Any:
        """A text that is one `{{ }}` and nothing else keeps the type of its value."""
        if isinstance(value, dict):
            return self._counted({key: self.render(each) for key, each in value.items()})
        if isinstance(value, list):
            return self._counted([self.render(each) for each in value])
        if not isinstance(value, str):
            return value
        try:
            parts = [self._value(part) for part in parse(value)]
            return parts[0] if len(parts) == 1 else self._counted("".join(map(text_of, parts)))
        except (TypeError, ValueError, LookupError, ArithmeticError, RecursionError) as error:
            raise ExpressionError(f"{value[:80]} cannot be worked out: {error!s:.200}") from None

    def text(self, template: str) -> str:
        return text_of(self.render(template))

    def _counted(self, value: Any) -> Any:
        size = len(text_of(value))
        self.work += size
        _fits(size)
        if self.work > MAX_WORK:
            raise ExpressionError("The templates of this node handle too much data.")
        return value

    def _value(self, node: Any) -> Any:
        return self._counted(self._evaluate(node))

    def _evaluate(self, node: Any) -> Any:
        value = self._value
        match node:
            case n.TemplateData():
                return node.data
            case n.Const():
                return _number(node.value) if isinstance(node.value, int | float) else node.value
            case n.Name():
                return self._member(self.scope, node.name, node)
            case n.Getattr():
                return self._member(self._evaluate(node.node), node.attr, node)
            case n.Getitem():
                return self._member(self._evaluate(node.node), value(node.arg), node)
            case n.List():
                return [value(each) for each in node.items]
            case n.Dict():
                return {text_of(value(pair.key)): value(pair.value) for pair in node.items}
            case n.And():
                return value(node.left) and value(node.right)
            case n.Or():
                return value(node.left) or value(node.right)
            case n.Not():
                return not value(node.node)
            case n.Neg():
                return -_number(value(node.node))
            case n.Concat():
                return "".join(text_of(value(each)) for each in node.nodes)
            case n.CondExpr():
                chosen = node.expr1 if value(node.test) else node.expr2
                return value(chosen) if chosen else None
            case n.Compare():
                sides = [value(node.expr), *(value(each.expr) for each in node.ops)]
                return all(_COMPARISONS[o.op](*sides[i : i + 2]) for i, o in enumerate(node.ops))
            case n.Filter(name="default"):
                try:
                    found = value(node.node)
                except _Missing:
                    found = None
                return value(node.args[0]) if found is None else found
            case n.Filter():
                return FILTERS[node.name](value(node.node), *map(value, node.args))
        left, right = value(node.left), value(node.right)
        if node.operator == "+" and isinstance(left, str | list):
            return left + right
        return _number(_ARITHMETIC[node.operator](_number(left), _number(right)))

    def _member(self, holder: Any, key: Any, node: Any) -> Any:
        try:
            if isinstance(holder, Mapping | list):
                return holder[key]
        except (LookupError, TypeError):
            pass
        name = ".".join(_path(node)) or text_of(key)[:80]
        raise _Missing(f'{name} has no value. To allow that, write {name} | default("").')
