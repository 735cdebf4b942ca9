from copy import copy
from typing import Any

from django.apps import AppConfig


async def _start(run: Any, model: Any) -> Any:
    from resources.clis import engine

    return await engine.start(run, model)


def _installed(request: Any) -> dict[str, Any]:
    from resources.clis.profiles import PROFILES
    from resources.repositories import sandbox

    return {"profiles": PROFILES, "no_sandbox": sandbox.problem()}


class ClisConfig(AppConfig):
    name = "resources.clis"

    def ready(self) -> None:
        from bots.registries import tool_sources
        from bots.runtime import engines
        from monstrum.core import console
        from monstrum.providers.adapters import adapters
        from resources.clis.profiles import PROFILES

        for kind, profile in PROFILES.items():
            adapter = copy(adapters[profile.upstream])
            adapter.label = f"{profile.label} (coding CLI)"
            adapters.add(kind, adapter, order=60)
            engines.starters.add(kind, _start)
        tool_sources.add("engine", engines.plan_offers, order=99)
        console.panels.add("clis", console.Panel("providers", "clis/_panel.html", _installed))
