import base64
from urllib.parse import quote

import pytest

from monstrum.core import markdown
from monstrum.core.secrets import UnreadableSecret, scrub, seal, unseal


def test_secret_opens_only_whole_and_for_its_owner():
    sealed = seal({"key": "value"}, "resource:1")
    assert unseal(sealed, "resource:1") == {"key": "value"}
    for text, owner in (
        (sealed, "resource:2"),
        (sealed[:-6] + "AAAAAA", "resource:1"),
        ("0" + sealed, "resource:1"),
    ):
        with pytest.raises(UnreadableSecret):
            unseal(text, owner)


def test_usual_encodings_of_a_secret_are_scrubbed():
    secret = 'p@ss/word"with+more'
    encoded = [
        base64.b64encode(f"{user}:{secret}".encode()).decode() for user in ("a", "ab", "abc")
    ]
    for text in (secret, quote(secret, safe=""), secret.replace('"', '\\"'), *encoded):
        assert "[redacted]" in scrub(text, [{"password": secret}])


def test_markdown_runs_nothing_and_loads_nothing():
    html = markdown.render(
        "<script>x</script> ![a](https://example.org/a.png) [b](javascript:x) **c**"
    )
    assert not any(part in html for part in ("<script", "<img", 'href="javascript'))
    assert "<strong>c</strong>" in html
