from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import raises

from workflows.expressions import FILTERS, Evaluator, ExpressionError
from workflows.shapes import clean_input

SCOPE = {"input": {"n": 3, "from": "{{ 1 }}", "items": [{"a": 1}, {"a": 2}], "big": "x" * 500_000}}


def render(template):
    return Evaluator(SCOPE).render(template)


def test_templates_give_these_values():
    cases = {
        "{{ input.n + 1 }}": 4,
        "n={{ input.n }} {% raw {# 1\n": "n=3 {% raw {# 1\n",
        "{{ input.from }}": "{{ 1 }}",  # A value is never read as a template.
        "{{ input.items | pluck('a') | sum }}": 3,
        "{{ input.items[-1].a }} {{ [true, none] }}": "2 [true, null]",
        "{{ input.x.y | default('none') }}": "none",
        "{{ 1 < input.n <= 3 and 'a' not in 'xyz' }}": True,
        "{{ 'many' if input.n > 2 else 'few' }}": "many",
        "cat {{ 'a; b' | quote }}": "cat 'a; b'",
        "{{ '12345678901234567' | int }}": 12345678901234567,
        "": "",
    }
    assert {template: render(template) for template in cases} == cases


def test_what_reaches_past_the_data_or_its_limits_is_refused():
    cases = {
        "{{ input.__class__ }}": "has no value",
        "{{ input.from.upper() }}": "cannot use a Call",
        "{{ 9 ** 9 }}": "cannot use a Pow",
        "{{ 'x' * 999999999 }}": "no usable number",
        "{{ '%999999999d' % 1 }}": "no usable number",
        "{{ input.big | replace('x', input.big) }}": "at most",
        "{{ input.big ~ input.big ~ input.big }}": "at most",
        "{{ input.big | length }}" * 50: "too much data",
        "{{ 1 / 0 }}": "division by zero",
        "{{ input | attr('x') }}": "no filter attr",
        "{{ " + "(" * 5000 + " }}": "too complex",
        "{{ input.n": "not valid",
    }
    for template, message in cases.items():
        with raises(ExpressionError, match=message):
            render(template)


_WORDS = ["input", ".n", ".items", "[0]", "(", ")", "'a'", "1", "-", "+", "%", "/", ",", "none"]
_WORDS += [" in ", " if ", "~", "<", "1e308", "|default", *(f"|{name}" for name in FILTERS)]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(st.lists(st.sampled_from(_WORDS), max_size=6))
def test_any_expression_gives_json_or_a_clear_error(words):
    with suppress(ExpressionError):
        found = render("{{ " + "".join(words) + " }}")
        assert isinstance(found, str | int | float | list | dict | None)


def test_words_of_a_command_fill_the_inputs():
    shape = [
        {"name": name, "type": kind, "required": True, "description": ""}
        for name, kind in (("service", "text"), ("count", "number"), ("why", "text"))
    ]
    text = 'count=2 "web 1" it\'s slow'
    expected = {"text": text, "service": "web 1", "count": 2, "why": "it's slow"}
    assert clean_input(shape, {"text": text}) == expected
