"""Tighten: the smallest bindings that still cover what a bot really used."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from rest_framework import serializers

from bots.models import Bot
from bots.tools import Arguments
from monstrum.core.actor import Actor
from monstrum.core.errors import Refused
from monstrum.core.schema import Lines, Schema
from resources import bindings, grants, roles
from resources.aids import log
from resources.aids.proposals import Proposed, cleaned, merged, verdicts
from resources.grants import BindingGrant
from resources.scopes.base import Used

MAX_RULES = 50  # More literal rules than this are no help to whoever has to read them.


class TightenSchema(Schema):
    days = serializers.IntegerField(default=log.DAYS, min_value=1, max_value=365)
    proposals = Lines()


@dataclass(frozen=True)
class Tightening:
    days: int
    calls: int
    proposals: list[Proposed]
    unused_roles: list[str]


def propose(*, actor: Actor, bot: Bot, days: int = log.DAYS) -> Tightening:
    actor.require("resources.view")
    actor.require("history.view_all")  # The rules spell out what everyone's calls were.
    calls, complete = log.read(actor, [bot], days, ["tool.allowed"])
    if not complete:
        raise Refused(f"There are more than {log.MAX_ENTRIES:,} calls. Choose fewer days.")
    used, redirects = _by_binding(actor, calls), log.redirects(actor, bot, days)
    held = grants.holdings(bot.pk, actor.workspace_id).grants
    proposals = []
    for binding in bindings.held_by(actor, bot):
        if binding.pk not in used:
            title = f"Unbind {binding.resource}, which was not used"
            proposals.append(Proposed(title, binding, None))
            continue
        if not used[binding.pk]:
            continue
        after, note = _narrowed(actor, held[binding.pk], used[binding.pk], redirects)
        if after != bindings.describe(binding):
            proposals.append(Proposed(f"Narrow {binding.resource}", binding, after, note))
    busy = {held[pk].binding.role_id for pk in used}
    idle = roles.of_bot(actor, bot).exclude(lineage__in=busy - {None})
    total = sum(len(call.tasks) for call in calls)
    return Tightening(days, total, proposals, [role.name for role in idle])


def apply(*, actor: Actor, bot: Bot, days: int, chosen: Collection[str]) -> int:
    actor.require("resources.bind")
    found = {each.id: each for each in propose(actor=actor, bot=bot, days=days).proposals}
    if set(chosen) - found.keys():
        raise Refused("The bot's calls or bindings have changed since. Look at the proposal again.")
    with transaction.atomic():
        for key in set(chosen):
            found[key].apply(actor, bot)
    return len(set(chosen))


def _by_binding(actor: Actor, calls: list[log.Past]) -> dict[int, list[log.Past]]:
    """Each call goes to the binding that would carry it today.

    A call that is denied today, as by a daily limit, still keeps its tool's bindings from
    counting as unused.
    """
    judge = log.Judge(actor, calls)
    used: dict[int, list[log.Past]] = {}
    for call in calls:
        carrier, offer = judge.decide(call).grant, judge.offers[call.circumstances].get(call.tool)
        for grant in [carrier] if carrier else offer.grants if offer else ():
            if isinstance(grant, BindingGrant):
                used.setdefault(grant.binding.pk, []).extend([call] if carrier else [])
    return used


def _narrowed(
    actor: Actor, grant: BindingGrant, calls: list[log.Past], redirects: dict[str, list[Arguments]]
) -> tuple[dict[str, Any], str]:
    """Each scope's proposal is taken only if the Guardian then decides the calls as it does now."""
    binding = grant.binding
    offers = grants.holdings_of([binding]).offers
    used = [
        Used(offers[call.tool].tool.operation, arguments)
        for call in calls
        for call_id in call.tasks
        for arguments in (call.arguments, *redirects.get(call_id, ()))
    ]
    before = data = bindings.describe(binding)
    if (names := {each.operation for each in used}) != grant.operations.keys():
        data = {**data, "operations": sorted(names)}
    if all(call.audience == "members" for call in calls):
        data = {**data, "audience": "members"}
    expected = verdicts(actor, binding, before, calls, tainted=False)
    for scope in grant.kind.scopes:
        rules = scope.narrowest(grant.resource, used)
        if any(isinstance(each, list) and len(each) > MAX_RULES for each in rules.values()):
            continue
        trial = {**data, "scope": merged(data["scope"], rules)}
        if rules and verdicts(actor, binding, trial, calls, tainted=False) == expected:
            data = cleaned(actor, trial)
    old, new = (verdicts(actor, binding, each, calls, tainted=True) for each in (before, data))
    note = "Calls that these rules name will no longer ask when there is outside text."
    return data, note if old != new else ""
