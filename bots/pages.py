"""The frame of the bot page, for every app that has a tab on it."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from bots import access
from bots.models import Bot
from bots.registries import tabs
from monstrum.core.console import ConsoleRequest


def open_tab(request: ConsoleRequest, slug: str, tab: str) -> Bot:
    """The bot, if this person may see it and this tab of it."""
    bot = access.get_bot(request.actor, slug)
    if permission := tabs[tab].permission:
        request.actor.require(permission)
    return bot


def render_tab(
    request: ConsoleRequest,
    bot: Bot,
    tab: str,
    template: str,
    context: dict[str, Any] | None = None,
) -> HttpResponse:
    """Render a template that extends `bots/detail.html`."""
    links = [
        {"label": each.label, "url": reverse(name, args=[bot.slug]), "current": name == tab}
        for name, each in tabs.items()
        if not each.permission or request.actor.can(each.permission)
    ]
    frame = {"bot": bot, "tabs": links, "tab_label": tabs[tab].label}
    return render(request, template, {**frame, **(context or {})})
