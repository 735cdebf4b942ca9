from functools import partial
from typing import Any

from bots import access, groups, services, system
from bots.models import Bot
from bots.registries import parts
from bots.schemas import BotSchema
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.manifest import Applying, Section, entries

# Left out of an export while they say nothing.
_QUIET = {"group": None, "position": None, "scope": "workspace", "system": ""}


def _apply(actor: Actor, items: Any, applying: Applying) -> None:
    for index, item in _entries(items):
        given = {key: item.pop(key) for key in parts if key in item}
        with at(index):
            bot = services.save_bot(actor=actor, bot=_find(actor, item), data=item)
        # A bot's parts may name resources, roles and bots that come later in the file.
        applying.later.append(partial(_apply_parts, actor, bot, given, applying, index))


def _entries(items: Any) -> list[tuple[int, dict[str, Any]]]:
    """A built-in bot is known by its `system` key, and may share its name with another bot."""

    def identity(item: Any) -> Any:
        built_in = isinstance(item, dict) and item.get("system")
        return {"name": f"system: {item['system']}"} if built_in else item

    checked = entries([*map(identity, items)] if isinstance(items, list) else items)
    return [(i, dict(items[i]) if items[i].get("system") else item) for i, item in checked]


def _find(actor: Actor, item: dict[str, Any]) -> Bot | None:
    bots = access.visible_bots(actor)
    if not (key := item.get("system")):
        return bots.filter(system_key="", name__iexact=item["name"]).first()
    if found := next((bot for bot in bots.exclude(system_key="") if bot.system_key == key), None):
        return found
    raise Invalid({"system": f"The built-in bots are: {', '.join(system.BUILT_IN)}."})


def _apply_parts(
    actor: Actor, bot: Bot, given: dict[str, Any], applying: Applying, index: int
) -> None:
    with at("bots", index):
        services.apply_parts(actor, bot, given, applying)


def _export(actor: Actor) -> list[dict[str, Any]]:
    items, schema = [], BotSchema(context={"actor": actor})
    for bot in access.with_settings(access.visible_bots(actor)):
        entry = schema.to_representation(bot)
        del entry["version"]
        entry = {k: v for k, v in entry.items() if k not in _QUIET or v != _QUIET[k]}
        if bot.system_key:
            entry.setdefault("group", None)  # Or it would return to the group that it came in.
        exported = {key: part.export(actor, bot) for key, part in parts.items()}
        if any(exported.values()) or not system.is_untouched(bot, entry):
            items.append({**entry, **{k: v for k, v in exported.items() if v is not None}})
    return items


def _apply_groups(actor: Actor, items: Any, applying: Applying) -> None:
    names = []
    for index, item in entries(items):
        with at(index):
            known = groups.named(actor, item["name"])
            names.append(groups.save_group(actor=actor, group=known, data=item).name)
    groups.arrange(actor=actor, data={"groups": names})


def _export_groups(actor: Actor) -> list[dict[str, Any]]:
    names = [group.name for group in groups.in_workspace(actor)]
    shipped = [each.group for each in system.BUILT_IN.values() if each.group]
    return [] if names == shipped else [{"name": name} for name in names]


def _many(actor: Actor) -> bool:
    """Each bot's parts take queries of their own."""
    return access.visible_bots(actor).filter(system_key="").count() > 10


section = Section(_apply, _export, "bots.manage", large=_many)
groups_section = Section(_apply_groups, _export_groups, "bots.manage")
