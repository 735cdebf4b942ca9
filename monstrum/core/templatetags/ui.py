"""Tags and filters that every template has without `{% load %}`."""

import json
from functools import cache
from typing import Any

from django import template
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from lucide.templatetags.lucide import lucide

from monstrum.core import console, markdown, money

register = template.Library()
register.filter("markdown", markdown.render)
register.filter("usd", money.display)


@register.simple_tag
def icon(name: str, size: int = 16) -> SafeString:
    return _icon(name, size)


@cache
def _icon(name: str, size: int) -> SafeString:
    return mark_safe(lucide(name, size=size, aria_hidden="true", **{"class": "icon"}))


@register.filter
def can(actor: Any, permission: str) -> bool:
    return bool(actor) and actor.can(permission)


@register.filter
def pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


@register.filter
def when(moment: Any) -> str:
    """A time that the browser rewrites into the reader's own zone."""
    if not moment:
        return "–"
    return format_html(
        '<time datetime="{}">{}</time>', moment.isoformat(), f"{moment:%Y-%m-%d %H:%M} UTC"
    )


@register.filter
def duration(milliseconds: float | None) -> str:
    if milliseconds is None or milliseconds == "":
        return ""
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"


@register.simple_tag(takes_context=True)
def panels(context: Any, place: str, **given: Any) -> SafeString:
    request, parts = context["request"], []
    for panel in console.panels.values():
        if panel.place == place and (more := panel.context(request, **given)) is not None:
            parts.append(render_to_string(panel.template, {**given, **more}, request))
    return mark_safe("".join(parts))


@register.simple_tag(takes_context=True)
def navigation(context: Any) -> list[dict[str, Any]]:
    request = context["request"]
    groups: dict[str, list[dict[str, Any]]] = {}
    for name, item in console.navigation.items():
        if not item.permission or request.actor.can(item.permission):
            url = reverse(name)
            groups.setdefault(item.group, []).append(
                {
                    "url": url,
                    "label": item.label,
                    "icon": item.icon,
                    "badge": item.badge(request.actor) if item.badge else 0,
                    "current": request.path == url or (url != "/" and request.path.startswith(url)),
                }
            )
    return [
        {"name": name, "links": links, "current": any(link["current"] for link in links)}
        for name, links in groups.items()
    ]
