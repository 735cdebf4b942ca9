"""Keeps a version of a bot after each change. Any app that changes a cloned part calls `record`."""

import difflib
from dataclasses import dataclass
from typing import Any

import msgspec
from django.db import connection, transaction
from django.db.models import Max, QuerySet

from bots import access
from bots.models import Bot, BotVersion
from bots.registries import parts
from bots.schemas import BotSchema
from monstrum.core import yamlfile
from monstrum.core.actor import Actor
from monstrum.workspaces.models import Workspace

_NOT_KEPT = {"group", "position", "system", "version"}
NOT_RESTORED = ("status", "scope")
_encoder = msgspec.json.Encoder(decimal_format="number", enc_hook=str)


@dataclass
class _Opened:
    """Waits among the commit hooks, so it is there for exactly as long as its transaction."""

    bot_id: int
    number: int

    def __call__(self) -> None:
        pass


def snapshot(workspace_id: int, bot: Bot) -> dict[str, Any]:
    """The bot's settings and cloned parts in one workspace, whoever is asking."""
    reader = Actor.system(workspace_id)
    bot = access.with_settings(Bot.objects.all()).get(pk=bot.pk)
    settings = BotSchema(bot, context={"actor": reader}).data
    state = {key: value for key, value in settings.items() if key not in _NOT_KEPT}
    for key, part in parts.items():
        if part.cloned and (value := part.export(reader, bot)):
            state[key] = value
    return msgspec.json.decode(_encoder.encode(state))


@transaction.atomic
def record(actor: Actor, bot: Bot, *, note: str = "", everywhere: bool = False) -> None:
    """Call after a change, in its transaction. All calls in one transaction make one version.

    `everywhere` is for a change that every workspace sees: that of a global bot's own settings.
    """
    if not (stored := Bot.objects.select_for_update(no_key=True).filter(pk=bot.pk).first()):
        return
    hooks = (hook for _, hook, *_ in connection.run_on_commit)
    opened = next((h for h in hooks if isinstance(h, _Opened) and h.bot_id == bot.pk), None)
    if opened is None:
        opened = _Opened(bot.pk, stored.version + stored.versions.exists())
        transaction.on_commit(opened)
    places = Workspace.objects.values_list("pk", flat=True) if everywhere else [actor.workspace_id]
    for place in places:
        state, rows = snapshot(place, bot), stored.versions.filter(workspace=place)
        earlier = rows.filter(number__lt=opened.number).first()
        if earlier and earlier.state == state:
            rows.filter(number=opened.number).delete()
        else:
            values = {
                "state": state,
                "author": actor.name[:200],
                **({"note": note} if note else {}),
            }
            stored.versions.update_or_create(
                workspace_id=place, number=opened.number, defaults=values
            )
    bot.version = stored.versions.aggregate(last=Max("number"))["last"]
    if bot.version != stored.version:
        Bot.objects.filter(pk=bot.pk).update(version=bot.version)


def begin(workspace_id: int, bot: Bot) -> None:
    """Give a global bot its first version in a workspace that has just met it."""
    if not bot.versions.filter(workspace=workspace_id).exists():
        state = snapshot(workspace_id, bot)
        bot.versions.create(
            workspace_id=workspace_id, number=bot.version, author="system", state=state
        )


def of_bot(actor: Actor, bot: Bot) -> QuerySet[BotVersion]:
    actor.require("bots.manage")
    return bot.versions.filter(workspace=actor.workspace_id)


def hidden_parts(actor: Actor) -> set[str]:
    """The parts of a version that this actor may not read."""
    return set() if actor.can("resources.view") else {"bindings", "roles"}


def changed_keys(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [key for key in dict.fromkeys([*new, *old]) if old.get(key) != new.get(key)]


def diff(actor: Actor, old: dict[str, Any], new: dict[str, Any]) -> dict[str, list[str]]:
    """For each key that differs, lines that start with "+", "-", " " or "@"."""
    hidden = hidden_parts(actor)
    return {
        key: [" Seeing this needs the permission resources.view."]
        if key in hidden
        else [*difflib.unified_diff(_lines(old.get(key)), _lines(new.get(key)), lineterm="")][3:]
        for key in changed_keys(old, new)
    }


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, dict | list):
        # PostgreSQL does not keep the order of keys.
        value = yamlfile.dump(msgspec.to_builtins(value, order="sorted")) if value else ""
    return str(value).splitlines()
