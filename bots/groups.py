"""The groups of the bot list, and the order of everything in it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction
from django.db.models import Max, QuerySet

from bots import access
from bots.models import Bot, BotGroup, Placement
from bots.schemas import ArrangementSchema, GroupSchema
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.schema import validate


@dataclass
class Section:
    group: BotGroup | None
    bots: list[Bot] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.group.name if self.group else "Ungrouped"


def in_workspace(actor: Actor) -> QuerySet[BotGroup]:
    return BotGroup.objects.filter(workspace=actor.workspace_id)


def by_group(
    actor: Actor, bots: Iterable[Bot] | None = None, *, keep_empty: bool = False
) -> list[Section]:
    """`bots`, or all visible ones, as the list shows them: the ungrouped, then each group."""
    sections: dict[int | None, Section] = {None: Section(None)}
    sections |= {group.pk: Section(group) for group in in_workspace(actor)}
    rows = Placement.objects.filter(workspace=actor.workspace_id)
    places = {bot: rest for bot, *rest in rows.values_list("bot", "group", "position")}
    placed = [
        (bot, *places.get(bot.pk, (None, None)))
        for bot in (access.visible_bots(actor) if bots is None else bots)
        if bot.system_key not in access.PINNED
    ]
    for bot, group, _ in sorted(placed, key=lambda each: (each[2] is None, each[2] or 0)):
        sections.get(group, sections[None]).bots.append(bot)
    return [section for section in sections.values() if section.bots or keep_empty]


@transaction.atomic
def save_group(*, actor: Actor, group: BotGroup | None, data: dict[str, Any]) -> BotGroup:
    actor.require("bots.manage")
    values = validate(GroupSchema, data, group, actor=actor)
    if group is None:
        last = in_workspace(actor).aggregate(last=Max("position", default=-1))["last"]
        group = BotGroup(workspace_id=actor.workspace_id, position=last + 1)
    audit.save(actor, "group", group, values)
    return group


@transaction.atomic
def delete_group(*, actor: Actor, group: BotGroup) -> None:
    actor.require("bots.manage")
    if group.placements.exists():
        raise Refused(f"{group} still holds bots. Move them out first.")
    audit.delete(actor, "group", group)


def named(actor: Actor, name: str | None) -> BotGroup | None:
    """The group of this name, which is made when it is first needed."""
    if not name:
        return None
    found = in_workspace(actor).filter(name__iexact=name).first()
    return found or save_group(actor=actor, group=None, data={"name": name})


def place(actor: Actor, bot: Bot, values: dict[str, Any]) -> None:
    """Set a bot's `group`, its `position` or both. The caller has checked the right."""
    row = Placement.objects.filter(workspace=actor.workspace_id, bot=bot).first()
    if row is None and all(value is None for value in values.values()):
        return
    row = row or Placement(workspace_id=actor.workspace_id, bot=bot)
    if values.get("group", row.group) != row.group:
        values = {"position": None, **values}
    audit.save(actor, "placement", row, values, bot_id=bot.pk)


@transaction.atomic
def arrange(*, actor: Actor, data: dict[str, Any]) -> None:
    actor.require("bots.manage")
    values = validate(ArrangementSchema, data)
    if "groups" in values:
        known = {group.name: group for group in in_workspace(actor)}
        for position, each in enumerate(_first(values["groups"], known, known.values(), "groups")):
            audit.save(actor, "group", each, {"position": position})
    if "bots" in values:
        sections = by_group(actor, keep_empty=True)
        targets = {each.group.name if each.group else None: each for each in sections}
        if not (target := targets.get(values["group"] or None)):
            raise Invalid({"group": f"There is no group named {values['group']}."})
        bots = {bot.slug: bot for section in sections for bot in section.bots}
        for position, bot in enumerate(_first(values["bots"], bots, target.bots, "bots")):
            place(actor, bot, {"group": target.group, "position": position})


def _first(keys: list[str], known: dict[str, Any], rest: Iterable[Any], place: str) -> list[Any]:
    if missing := [key for key in keys if key not in known]:
        raise Invalid({place: f"{missing[0]} does not exist, or no longer does."})
    return list(dict.fromkeys([*(known[key] for key in keys), *rest]))
