from typing import Any

from django.apps import AppConfig


def _address(request: Any, bot: Any) -> dict[str, str]:
    return {"url": request.build_absolute_uri(f"/mcp/{bot.slug}")}


class McpConfig(AppConfig):
    name = "bots.mcp"

    def ready(self) -> None:
        from monstrum.core import console

        console.panels.add(
            "mcp", console.Panel("bot.settings", "mcp/_panel.html", _address), order=40
        )
