"""No test here connects to anything: a hosted address is only looked up in the shipped list."""

import random
import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest

from monstrum.providers import quirks
from monstrum.providers.choice import Model
from monstrum.providers.messages import Usage
from monstrum.providers.models import Provider
from monstrum.providers.presets import PRESETS
from tests.support.cast import apply, export

LISTED = [
    ("anthropic", "claude-sonnet-4-5-20250929"),
    ("anthropic", "claude-haiku-5-5"),
    ("openai", "gpt-5.6-sol"),
    ("openai", "gpt-4o-mini"),
    ("gemini", "gemini-2.5-pro"),
    ("deepseek", "deepseek-chat"),
    ("openrouter", "anthropic/claude-sonnet-4.5"),
]


def hosted(preset, name, **own):
    _, kind, url = PRESETS[preset]
    return Model(Provider(kind=kind, base_url=url, catalog=[{"name": name, **own}]), name)


def usages(count=60):
    draw = random.Random(1).randint
    for _ in range(count):
        read = draw(0, given := draw(1, 600_000))
        yield Usage(given, draw(1, 9000), read, draw(0, given - read))


@pytest.mark.parametrize(("preset", "name"), LISTED)
def test_cost_agrees_with_the_library_and_never_passes_the_worst_case(preset, name, monkeypatch):
    model = hosted(preset, name)
    for hour, usage in enumerate(usages()):
        now = datetime(2027, 1, 4, hour % 24, tzinfo=UTC)
        monkeypatch.setattr("django.utils.timezone.now", lambda now=now: now.replace(hour=0))
        worst = model.worst_cost(usage.input_tokens, usage.output_tokens)
        monkeypatch.setattr("django.utils.timezone.now", lambda now=now: now)
        theirs = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        expected = genai_prices.calc_price(
            theirs, name, provider_api_url=model.provider.base_url, genai_request_timestamp=now
        )
        assert model.cost(usage) == pytest.approx(float(expected.total_price) * 1e9, abs=1)
        assert model.cost(Usage(usage.input_tokens, usage.output_tokens, 0, 10**9)) <= worst
        assert model.cost(usage) <= worst


@pytest.mark.parametrize(
    "url", ["http://127.0.0.1:11434/v1", "https://llm.example", "https://api.openai.com.example/v1"]
)
@pytest.mark.parametrize("kind", ["openai-compatible", "openai"])
def test_a_server_of_ones_own_gets_no_vendors_price_unless_told(url, kind):
    own = Model(Provider(kind=kind, base_url=url), "gpt-4o")
    assert (own.cost(Usage(1, 1)), own.worst_cost(1, 1), own.context_window) == (None, None, None)
    gateway = Model(Provider(kind=kind, base_url=url, price_list="openai"), "gpt-4o")
    assert (gateway.cost(Usage(1000)), gateway.context_window) == (2_500_000, 128_000)


def test_own_prices_win_and_keep_the_vendors_cache_discount():
    model = hosted("anthropic", "claude-haiku-4-5", input_price=10, output_price=0)
    assert model.cost(Usage(300, 5, 100, 100)) == (100 * 10 + 100 * 1 + 100 * 12.5) * 1000
    assert model.worst_cost(300, 5) == 300 * 12.5 * 1000
    assert hosted("ollama", "x", input_price=0, output_price=0).cost(Usage(5, 5)) == 0
    assert hosted("openai", "not-a-model").cost(Usage(5, 5)) is None


def test_a_local_model_does_not_load_the_price_list():
    code = (
        "import sys; from monstrum.providers import prices;"
        "prices.find('http://127.0.0.1/v1', '', 'gpt-4o'); sys.exit('genai_prices' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("name", "limit", "refuses_temperature", "binds_thinking"),
    [
        ("claude-3-5-haiku-20241022", 8192, False, False),
        ("claude-opus-4-20250514", 32_000, False, False),
        ("claude-sonnet-4-5-20250929", 64_000, False, False),
        ("anthropic/claude-opus-4.7", 128_000, True, False),
        ("claude-fable-5", 128_000, True, False),
        ("claude-fable-5-1", 128_000, True, True),
        ("claude-opus-6", None, True, True),
        ("gpt-4o-mini", 16_384, False, False),
        ("o3-mini", 100_000, True, False),
        ("gpt-5-2025-08-07", 128_000, True, False),
        ("gpt-oss-20b", None, False, False),
    ],
)
def test_quirks_are_read_from_the_name(name, limit, refuses_temperature, binds_thinking):
    found = quirks.of(name)
    assert (found.max_output_tokens, found.refuses_temperature) == (limit, refuses_temperature)
    assert found.binds_thinking == binds_thinking


def test_prices_are_shown_and_survive_export(owner):
    own = {"name": "mine", "input_price": 3.0, "output_price": 4.0, "cache_read_price": 0.5}
    entry = {"name": "gateway", "base_url": "http://127.0.0.1:9/v1", "price_list": "openai"}
    apply({"providers": [{**entry, "models": [{"name": "gpt-4o"}, own, {"name": "unknown"}]}]})
    rows = owner.api.get("/api/v1/providers/gateway/prices/").json()["results"]
    shown = [(row["source"], row["input_price"], row["cache_read_price"]) for row in rows]
    assert shown == [("OpenAI", 2.5, 1.25), ("own", 3, 0.5), (None, None, None)]
    assert "OpenAI's list" in owner.client.get("/providers/gateway/").text
    assert apply(export()).changes == [] and "price_list: openai" in export()
    assert owner.api.patch("/api/v1/providers/gateway/", {"models": [own, own]}).status_code == 400


def test_a_preset_fills_the_form(owner):
    page = owner.client.get("/providers/+new/?preset=anthropic").text
    assert 'value="anthropic" selected' in page and PRESETS["anthropic"][2] in page
