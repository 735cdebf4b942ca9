from collections.abc import Mapping
from itertools import count
from typing import Any

from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import ProtectedError, RestrictedError
from django.utils import timezone
from guardian.shortcuts import assign_perm, remove_perm

from bots import access, groups, versions
from bots.history.models import Conversation, Task
from bots.models import Bot, BotVersion
from bots.registries import dependents, parts
from bots.runtime import tasks
from bots.schemas import MODEL_FIELDS, BotSchema
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused, at
from monstrum.core.manifest import Applying
from monstrum.core.schema import validate
from monstrum.workspaces import gates
from monstrum.workspaces.models import UserRole, Workspace

_LISTS = ("allowed_roles", "allowed_permissions")


@transaction.atomic
def save_bot(*, actor: Actor, bot: Bot | None, data: dict[str, Any]) -> Bot:
    actor.require("bots.manage")
    if bot:
        # Two edits take turns, and each compares with what the other left.
        bot.refresh_from_db(from_queryset=Bot.objects.select_for_update(no_key=True))
    values = validate(BotSchema, data, bot, actor=actor)
    place = {key: values.pop(key) for key in ("group", "position") if key in values}
    seen = BotSchema(bot, context={"actor": actor}).data if bot else {}
    if any(values.get(key) for key in _LISTS):
        values["restricted"] = True
    if bot:
        values = _changes(bot, seen, values)
    if bot is None or values:
        bot = _store(actor, bot, values)
    if "group" in place:
        place["group"] = groups.named(actor, place["group"])
    if place:
        groups.place(actor, bot, place)
    return bot


def _changes(bot: Bot, seen: Mapping[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """What differs from the bot as this workspace sees it. Sending the rest back is no edit."""

    def differs(key: str, value: Any) -> bool:
        if key in _LISTS:
            return set(value) != set(seen[key])
        return (value.name if value and key in MODEL_FIELDS else value) != seen[key]

    changes = {key: value for key, value in values.items() if differs(key, value)}
    for provider, model in MODEL_FIELDS.items():
        if getattr(bot, provider) and not seen[provider] and changes.keys() & {provider, model}:
            changes = {provider: None, model: "", **changes}  # They were another workspace's.
    return changes


def _store(actor: Actor, bot: Bot | None, values: dict[str, Any]) -> Bot:
    existed = bot is not None
    bot = bot or Bot(workspace_id=actor.workspace_id)
    access.require_edit(actor, bot)
    if bot.read_only and values.get("read_only") is False and not actor.can("resources.bind"):
        raise PermissionDenied(
            "Turning off Read-only mode grants Edit and Write, "
            "so it needs the permission resources.bind."
        )
    allowed = {key: values.pop(key) for key in _LISTS if key in values}
    if (scope := values.pop("scope", bot.scope)) != bot.scope:
        if scope == "workspace":
            _leave_other_workspaces(actor, bot)
            for provider, model in MODEL_FIELDS.items():
                if (used := getattr(bot, provider)) and used.workspace_id != actor.workspace_id:
                    values = {provider: None, model: "", **values}
        values["workspace_id"] = actor.workspace_id if scope == "workspace" else None
    audit.save(actor, "bot", bot, values)
    for key, names in allowed.items():
        _allow(actor, bot, key, names)
    if existed and values.get("restricted") is False and bot.gates.exists():
        text = "First remove its allowed roles, in every workspace, and its allowed permissions."
        raise Invalid({"restricted": text})
    if existed and (allowed or values.keys() & {"restricted", "workspace_id", "status"}):
        gates.changed()
    if existed and values.get("status") == Bot.Status.DISABLED:
        _abort_tasks(actor, bot, f"{bot} was disabled.")
    versions.record(actor, bot, everywhere=bot.workspace_id is None)
    return bot


def _allow(actor: Actor, bot: Bot, key: str, names: list[str]) -> None:
    """Replace the allowed permissions, or this workspace's allowed roles."""
    current = {gate.group.name: gate.group for gate in bot.gates.select_related("group")}
    if key == "allowed_roles":
        roles = UserRole.objects.filter(workspace=actor.workspace_id)
        known = {role.name: gates.of_role(role.pk) for role in roles}
    else:
        held = [gate.partition(":")[2] for gate in current]
        known = {name: gates.of_permission(name) for name in [*held, *names]}
    old = [name for name, gate in known.items() if gate in current]
    for name in set(old) - set(names):
        remove_perm("bots.use_bot", current[known[name]], bot)
    for name in set(names) - set(old):
        assign_perm("bots.use_bot", Group.objects.get_or_create(name=known[name])[0], bot)
    if set(old) != set(names):
        changes = {key: {"old": old, "new": names}}
        audit.record(actor, "bot.updated", bot, {"id": bot.pk, "changes": changes}, bot_id=bot.pk)


def _leave_other_workspaces(actor: Actor, bot: Bot) -> None:
    if bot.system_key:
        raise Invalid({"scope": "A built-in bot is in every workspace. Clone it instead."})
    for other in Workspace.objects.exclude(pk=actor.workspace_id):
        reader = Actor.system(other.pk)
        if bot.conversations.filter(workspace=other).exists() or any(
            part.export(reader, bot) for part in parts.values()
        ):
            raise Invalid({"scope": f"The workspace {other} uses this bot. Clone it instead."})
    foreign = UserRole.objects.exclude(workspace=actor.workspace_id).values_list("pk", flat=True)
    bot.gates.filter(group__name__in=[*map(gates.of_role, foreign)]).delete()
    bot.placements.exclude(workspace=actor.workspace_id).delete()
    bot.versions.exclude(workspace=actor.workspace_id).delete()


def _abort_tasks(actor: Actor, bot: Bot, reason: str) -> None:
    for task in Task.objects.filter(bot=bot, finished_at=None):
        there = Actor(task.workspace_id, actor.name, actor.via, actor.user_id)
        tasks.abort(there, task, reason)


@transaction.atomic
def save_with_parts(*, actor: Actor, bot: Bot | None, data: Mapping[str, Any]) -> Bot:
    """`data` is a whole manifest entry. Each part checks the actor's rights for itself."""
    bot = save_bot(actor=actor, bot=bot, data={k: v for k, v in data.items() if k not in parts})
    applying = Applying(None)
    apply_parts(actor, bot, data, applying)
    for step in applying.later:
        step()
    return bot


def apply_parts(actor: Actor, bot: Bot, data: Mapping[str, Any], applying: Applying) -> None:
    given = [key for key in parts if key in data]
    for key in given:
        with at(key):
            parts[key].apply(actor, bot, data[key], applying)
    if any(parts[key].cloned for key in given):
        versions.record(actor, bot)


@transaction.atomic
def clone_bot(*, actor: Actor, bot: Bot, data: Mapping[str, Any] | None = None) -> Bot:
    """A copy in the actor's workspace. `data` may give it a name, or other settings."""
    actor.require("bots.manage")
    state = versions.snapshot(actor.workspace_id, bot)
    taken = {other.name.casefold() for other in access.in_workspace(actor.workspace_id)}
    names = (f"{bot.name[:85]} (copy{f' {n}' if n > 1 else ''})" for n in count(1))
    state |= {
        "name": next(name for name in names if name.casefold() not in taken),
        "scope": "workspace",
        "group": BotSchema(bot, context={"actor": actor}).data["group"],
    }
    del state["slug"]
    clone = save_with_parts(actor=actor, bot=None, data={**state, **(data or {})})
    versions.record(actor, clone, note=f"Cloned from {bot}")
    audit.record(actor, "bot.cloned", clone, {"from": bot.slug}, bot_id=clone.pk)
    return clone


@transaction.atomic
def roll_back(*, actor: Actor, bot: Bot, version: BotVersion) -> Bot:
    """Make a new version that equals an old one. The bot's status and scope stay as they are."""
    actor.require("bots.manage")
    now = versions.snapshot(actor.workspace_id, bot)
    data = {
        key: version.state[key] if key in version.state else type(now[key])()
        for key in versions.changed_keys(now, version.state)
        if key in parts
        or (key in now and key in version.state and key not in versions.NOT_RESTORED)
    }
    if not data:
        raise Refused(f"{bot} already has the settings of version {version.number}.")
    bot = save_with_parts(actor=actor, bot=bot, data=data)
    versions.record(actor, bot, note=f"Rolled back to version {version.number}")
    audit.record(actor, "bot.rolled_back", bot, {"to": version.number}, bot_id=bot.pk)
    return bot


def consequences(actor: Actor, bot: Bot) -> list[str]:
    """What deleting the bot would remove or break."""
    access.require_edit(actor, bot)
    lines = [line for find in dependents.values() for line in find(bot)]
    if chats := bot.conversations.filter(deleted_at=None).exclude(kind="task").count():
        lines.append(f"{chats} conversation{'s' * (chats != 1)} will be hidden.")
    if running := bot.tasks.filter(finished_at=None).count():
        lines.append(f"{running} unfinished task{'s' * (running != 1)} will be cancelled.")
    return lines


@transaction.atomic
def delete_bot(*, actor: Actor, bot: Bot) -> None:
    """Its tasks and their timelines stay."""
    access.require_edit(actor, bot)
    if bot.system_key:
        raise Refused(f"{bot} is built in, so it cannot be deleted. Disable it instead.")
    _abort_tasks(actor, bot, f"{bot} was deleted.")
    Conversation.objects.filter(bot=bot, ended_at=None).update(ended_at=timezone.now())
    Conversation.objects.filter(bot=bot, deleted_at=None).update(deleted_at=timezone.now())
    try:
        audit.delete(actor, "bot", bot, bot_id=bot.pk)
    except (ProtectedError, RestrictedError) as error:
        users = ", ".join(sorted(map(str, error.args[1])))
        raise Refused(f"{bot} is used by {users}. Change or delete those first.") from None
    gates.changed()
