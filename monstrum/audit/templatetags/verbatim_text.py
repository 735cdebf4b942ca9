"""Shows recorded text as it is, for people who must judge it."""

import re
from typing import Any

from django import template
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

register = template.Library()

_NOT_PLAIN = re.compile(r"[^\n\t -~]")
# Letters, marks and symbols that Python counts as printable, but that are drawn as nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)


@register.filter
def revealed(text: Any) -> SafeString:
    """Escape text, and spell out each character that is invisible or reorders its neighbours."""
    return mark_safe(_NOT_PLAIN.sub(_spell, escape(text)))


@register.filter
def is_text(value: Any) -> bool:
    return isinstance(value, str)


@register.filter
def pairs(mapping: Any) -> list[tuple[Any, Any]]:
    """`mapping.items` in a template would find a key named "items" first, and hide the rest."""
    return list(mapping.items()) if isinstance(mapping, dict) else []


def _spell(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable() and not _BLANK.match(character):
        return character
    return f'<mark class="unseen" title="An invisible character">U+{ord(character):04X}</mark>'
