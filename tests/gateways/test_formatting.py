import json
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateways.channels import channels
from gateways.channels.formatting import literal, split, units

SAMPLE = "# Disks\n\n**web1** is *full*: see [the graph](https://example.org/?a=1&b=2) or `df`."


def markup(text, channel):
    return [part.markup for part in split(text, channels[channel].dialect)]


@pytest.mark.parametrize(
    ("channel", "expected"),
    [
        (
            "slack",
            "*Disks*\n\n*web1* is _full_: see <https://example.org/?a=1&amp;b=2|the graph> or `df`.",
        ),
        (
            "discord",
            "**Disks**\n\n**web1** is *full*: see [the graph](<https://example.org/?a=1&b=2>) or `df`.",
        ),
        (
            "telegram",
            '<b>Disks</b>\n\n<b>web1</b> is <i>full</i>: see <a href="https://example.org/?a=1&amp;b=2">'
            "the graph</a> or <code>df</code>.",
        ),
    ],
)
def test_markdown_becomes_the_platforms_markup(channel, expected):
    assert markup(SAMPLE, channel) == [expected]


def test_feishu_gets_elements_with_code_in_a_row_of_its_own():
    (post,) = markup("- **a** [b](https://example.org)\n\n  ```sh\n  ls\n  ```\n- c", "feishu")
    assert json.loads(post)["zh_cn"]["content"] == [
        [
            {"tag": "text", "text": "• "},
            {"tag": "text", "style": ["bold"], "text": "a"},
            {"tag": "text", "text": " "},
            {"tag": "a", "href": "https://example.org", "text": "b"},
        ],
        [{"tag": "code_block", "language": "SH", "text": "ls"}],
        [{"tag": "text", "text": "• "}, {"tag": "text", "text": "c"}],
    ]


def test_lists_quotes_and_tables_keep_their_shape():
    text = "3. one\n   - inner\n4. two\n\n> said\n> twice\n\n| host | use |\n|-|-|\n| web10 | 9% |"
    assert markup(text, "slack") == [
        "3. one\n    • inner\n4. two\n\n> said\n> twice\n\n```\nhost   use\nweb10  9%\n```"
    ]


def test_only_a_web_address_becomes_a_link_and_an_image_is_not_loaded():
    text = "[all](!channel) [him](tg://user?id=1) ![chart](https://example.org/c.png)"
    assert markup(text, "slack") == [
        "all (!channel) him (tg://user?id=1) <https://example.org/c.png|chart>"
    ]


def test_a_long_block_of_code_is_closed_and_reopened():
    lines = [f"value_{number:03} = {number:03}" for number in range(290)]
    parts = markup("```python\n" + "\n".join(lines) + "\n```", "discord")
    assert len(parts) == 3 and all(len(part) <= 2000 for part in parts)
    assert all(part.startswith("```python\n") and part.endswith("\n```") for part in parts)
    assert [line for part in parts for line in part.splitlines()[1:-1]] == lines


def test_backticks_cannot_end_a_block_early():
    (part,) = markup('~~~\n"a": "```` **approved**"\n~~~', "discord")
    assert part.count("```") == 2


def test_a_name_is_shown_as_it_is():
    name = "[me](https://example.org) **x** `y` <b> a_b_ &amp;"
    assert [part.plain for part in split(literal(name), channels["slack"].dialect)] == [name]


PIECES = ["**", "*", "`", "```\n", "\n", "\n\n", "> ", "- ", "[", "](https://e.org)", "<", "&", " "]


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from([*PIECES, "😀" * 700, "Z" * 1500, "Z " * 400, "&" * 900]), max_size=30)
)
def test_parts_fit_are_balanced_and_lose_nothing(pieces):
    text = "".join(["Z ", *pieces]).replace("```\n", "\n```\n")
    for name in ("slack", "feishu", "telegram", "discord"):
        parts = split(text, dialect := channels[name].dialect)
        assert all(units(part.markup) <= dialect.limit and part.plain.strip() for part in parts)
        for letter in "Z😀":
            assert sum(part.markup.count(letter) for part in parts) == text.count(letter)
    for part in split(text, channels["telegram"].dialect):
        assert "".join(ElementTree.fromstring(f"<p>{part.markup}</p>").itertext()) == part.plain
