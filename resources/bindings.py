"""Every write that grants a tool to a bot or a role, or takes one away."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from bots import versions
from bots.access import visible_bots
from bots.models import Bot
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from resources.discovery import operations_of
from resources.models import Binding, BotRole, Resource
from resources.schemas import BindingSchema, binding_values, in_workspace
from resources.types import types

Holder = Bot | BotRole


def held_by(actor: Actor, holder: Holder) -> QuerySet[Binding]:
    """A bot's direct bindings, or a role's own."""
    rows = holder.bindings.filter(resource__workspace=actor.workspace_id)
    return rows.select_related("bot", "role", "resource", "credential")


def bots_of(holder: Holder) -> QuerySet[Bot]:
    """The bots that a change to this holder's bindings affects."""
    if isinstance(holder, Bot):
        return Bot.objects.filter(pk=holder.pk)
    return Bot.objects.filter(bot_roles__lineage=holder).distinct()


@dataclass(frozen=True)
class User:
    binding: Binding
    bot: Bot | None  # None for a role that no bot in sight holds.


def users_of(actor: Actor, resource: Resource) -> list[User]:
    """Who holds the resource, directly or through a role."""
    rows, bots = (
        resource.bindings.select_related("role", "credential"),
        visible_bots(actor).in_bulk(),
    )
    holders: dict[int, list[Bot | None]] = {}
    for pk, own, heir in rows.values_list("pk", "bot", "role__heirs__bots").distinct():
        if bot := bots.get(own or heir):
            holders.setdefault(pk, []).append(bot)
    return [User(b, bot) for b in rows for bot in holders.get(b.pk, [None] if b.role_id else [])]


def describe(binding: Binding) -> dict[str, Any]:
    """The whole binding, as `save_binding` takes it."""
    return dict(BindingSchema(binding).data)


@transaction.atomic
def save_binding(
    *, actor: Actor, holder: Holder, binding: Binding | None, data: dict[str, Any]
) -> Binding:
    """`data` describes the whole binding: what it leaves out goes back to its default."""
    actor.require("resources.bind")
    binding = binding or _blank(holder)
    if _save(actor, binding, binding_values(actor, data)):
        changed(actor, holder)
    return binding


@transaction.atomic
def unbind(*, actor: Actor, binding: Binding) -> None:
    holder = binding.holder
    _delete(actor, binding)
    changed(actor, holder)


@transaction.atomic
def replace_bindings(*, actor: Actor, holder: Holder, items: Any) -> None:
    """Needs the right to bind only if something changes."""
    if not isinstance(items, list):
        raise Invalid("Expected a list of bindings. Write [] for none.")
    unused = list(held_by(actor, holder))
    if items == [describe(each) for each in unused]:
        return
    wanted = []
    for index, item in enumerate(items):
        try:
            with at(index):
                wanted.append(binding_values(actor, item))
        except Invalid:
            actor.require("resources.bind")  # The message would tell what resources there are.
            raise
    # A binding keeps its identity, which daily limits and running delegations go by.
    rows: list[Binding | None] = [None] * len(wanted)
    for compared in (None, ("resource",)):
        for index, values in enumerate(wanted):
            same = (
                b for b in unused if all(getattr(b, k) == values[k] for k in compared or values)
            )
            if rows[index] is None and (row := next(same, None)):
                rows[index] = row
                unused.remove(row)
    saved = [_save(actor, row or _blank(holder), v) for row, v in zip(rows, wanted, strict=True)]
    for binding in unused:
        _delete(actor, binding)
    if unused or any(saved):
        changed(actor, holder)


@transaction.atomic
def bind_all_mcp(*, actor: Actor, holder: Holder) -> dict[str, Any]:
    """Bind each MCP server that is not bound yet, with the tools that are reviewed today."""
    actor.require("resources.bind")
    bound, skipped = [], {}
    unbound = in_workspace(actor).filter(type="mcp")
    for resource in unbound.exclude(pk__in=held_by(actor, holder).values("resource")):
        names = [each.name for each in operations_of(resource)]
        if not names:
            skipped[resource.name] = "It has no reviewed tools."
        elif resource.credentials.count() > 1:
            skipped[resource.name] = "It has several credentials: bind it and choose one."
        else:
            data = {"resource": resource.name, "operations": names}
            _save(actor, _blank(holder), binding_values(actor, data))
            bound.append(resource.name)
    if bound:
        changed(actor, holder)
    return {"bound": bound, "skipped": skipped}


def warning_of(actor: Actor, bindings: Iterable[Binding]) -> dict[Binding, str]:
    """Why each will not do what its author expects, or an empty text."""
    said = dict.fromkeys(bindings, "")
    for kind in types.values():
        if own := [each for each in said if each.resource.type == kind.key]:
            for binding, text in zip(own, kind.warnings(actor, own), strict=True):
                idle = kind.discovers and not binding.operations
                said[binding] = "No tool is ticked, so it grants nothing." if idle else text
    return said


def warnings(actor: Actor, bindings: Iterable[Binding]) -> list[str]:
    return [f"{binding}: {text}" for binding, text in warning_of(actor, bindings).items() if text]


def changed(actor: Actor, holder: Holder) -> None:
    """Call after the bindings or roles of a bot or a role have changed."""
    if isinstance(holder, Bot):  # A bot's version names its roles, not what they hold.
        versions.record(actor, holder)


def _blank(holder: Holder) -> Binding:
    return Binding(bot=holder) if isinstance(holder, Bot) else Binding(role=holder)


def _save(actor: Actor, binding: Binding, values: dict[str, Any]) -> bool:
    if binding.pk is None or any(getattr(binding, key) != values[key] for key in values):
        actor.require("resources.bind")
    return audit.save(actor, "binding", binding, values, bot_id=binding.bot_id)


def _delete(actor: Actor, binding: Binding) -> None:
    actor.require("resources.bind")
    audit.delete(actor, "binding", binding, bot_id=binding.bot_id)
