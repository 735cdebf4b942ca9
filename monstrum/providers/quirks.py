"""What particular models refuse or insist on, by name. A name may carry a router's prefix."""

import re
from dataclasses import dataclass
from functools import lru_cache

# The most output that a request may ask for. The first match counts.
_OUTPUT_LIMITS = {
    r"claude-3-(haiku|sonnet|opus)": 4096,
    r"claude-3[-.]5": 8192,
    r"claude-opus-4([-.][01])?(-\d{8})?$": 32_000,
    r"claude-(3[-.]7|sonnet-4|haiku-4|opus-4[-.]5)": 64_000,
    r"claude-\w+-(4|5)": 128_000,
    r"gpt-(3\.5|4$|4-|4o-2024-05-13)": 4096,
    r"gpt-(4o|[\d.]+-chat)": 16_384,
    r"gpt-4\.1": 32_768,
    r"o[134](-|$)": 100_000,
    r"gpt-[56]": 128_000,
    r"gemini-(1\.5|2\.0)": 8192,
    r"gemini-(2\.5|3)": 65_536,
    r"deepseek-chat$": 8192,
}


@dataclass(frozen=True)
class Quirks:
    max_output_tokens: int | None
    refuses_temperature: bool
    binds_thinking: bool  # A thinking block is valid only after the prefix that produced it.
    needs_signatures: bool  # A tool call without a thought signature is refused.
    never_reasons: bool  # Asking for encrypted reasoning is refused.


@lru_cache(1024)
def of(model: str) -> Quirks:
    name = model.lower().rpartition("/")[2]
    claude, gpt = _version(r"claude-[a-z]+", name), _version("gpt", name)
    reasons_by_default = gpt == (5, 0) or gpt >= (5, 5) or re.match(r"o\d(-|$)", name)
    return Quirks(
        max_output_tokens=next((n for p, n in _OUTPUT_LIMITS.items() if re.match(p, name)), None),
        refuses_temperature=claude >= (4, 7) or bool(reasons_by_default and "-chat" not in name),
        binds_thinking=claude >= (5, 5) or _version("claude-(?:fable|mythos)", name) >= (5, 1),
        needs_signatures=_version("gemini", name) >= (3, 0)
        or bool(re.match("gemini.*latest", name)),
        never_reasons=(0, 0) < gpt < (5, 0),
    )


def _version(family: str, name: str) -> tuple[int, int]:
    found = re.match(family + r"-(\d)(?!\d)(?:[-.](\d\d?)(?!\d))?", name)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
