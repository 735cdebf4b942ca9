from typing import Any

from monstrum.core.actor import Actor
from monstrum.core.errors import at
from monstrum.core.manifest import Applying, Section, entries, reference
from monstrum.providers import services
from monstrum.providers.schemas import ProviderSchema


def _apply(actor: Actor, items: Any, applying: Applying) -> None:
    for index, item in entries(items):
        provider = services.managed(actor).filter(name__iexact=item["name"]).first()
        with at(index):
            if "api_key" in item:
                key, stored = {"api_key": item.pop("api_key")}, bool(provider and provider.api_key)
                item.update(applying.secrets(key, "provider", item["name"], stored=stored))
            services.save_provider(actor=actor, provider=provider, data=item)


def _export(actor: Actor) -> list[dict[str, Any]]:
    items = [dict(ProviderSchema(provider).data) for provider in services.managed(actor)]
    for item in items:
        if not item["price_list"]:
            del item["price_list"]
        if item.pop("has_api_key"):
            item["api_key"] = reference("provider", item["name"], "api_key")
    return items


section = Section(_apply, _export, "providers.manage")
