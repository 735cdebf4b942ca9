"""The narrowest change to a bot's bindings that would have let a denied call through."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.http import Http404
from django.shortcuts import get_object_or_404

from bots.access import can_use
from bots.history.access import visible_tasks
from bots.history.models import Task
from bots.models import Bot
from bots.runtime import guardian
from bots.tools import Denied, RunContext, alias
from monstrum.audit.models import Entry
from monstrum.core.actor import Actor
from monstrum.core.errors import Refused
from resources import bindings, grants
from resources.aids import log
from resources.aids.proposals import Proposed, cleaned, merged, verdicts
from resources.discovery import operations_of
from resources.models import Binding, Resource
from resources.schemas import in_workspace
from resources.scopes.base import Proposal, Used
from resources.types import types
from resources.types.bot.chain import links_of


def propose(*, actor: Actor, task_id: Any, entry_id: int) -> tuple[Bot, Proposed]:
    """Raises `Refused`, with the reason, when there is no such change."""
    actor.require("resources.bind")
    task: Task = get_object_or_404(visible_tasks(actor), pk=task_id)
    entry = get_object_or_404(Entry, pk=entry_id, task_id=task.pk, action="tool.denied")
    if task.bot is None or not can_use(actor, task.bot):
        raise Http404
    if (call := log.of_entry(entry, task.bot)) is None:
        raise Refused("The call's arguments are no longer in the log.")
    context = call.context(actor.workspace_id)
    if guardian.decide(context, guardian.resolve(context), call.tool, call.arguments).grant:
        callers = ", ".join(link["name"] for link in links_of(task.origin))
        more = callers and f" If it is still denied, widen the delegate scope of {callers}."
        raise Refused(f"The bot's own permissions admit this call as they are.{more}")
    if call.audience != "members":
        raise Refused("A stranger made this call. Open a binding to everyone only deliberately.")
    resource, operation = _target(actor, call.tool)
    used = Used(operation, call.arguments)
    for binding, data in _candidates(actor, context, resource, used):
        if verdicts(actor, binding, data, [call], tainted=False) != ["deny"]:
            title = (
                f"Change the binding to {resource}" if binding else f"Add a binding to {resource}"
            )
            return task.bot, Proposed(title, binding, cleaned(actor, data))
    raise Refused("No narrow rule would admit this call. The denial says what is wrong with it.")


def apply(*, actor: Actor, task_id: Any, entry_id: int, chosen: str) -> None:
    bot, proposed = propose(actor=actor, task_id=task_id, entry_id=entry_id)
    if proposed.id != chosen:
        raise Refused("The bot's bindings have changed since. Look at the rule again.")
    proposed.apply(actor, bot)


def _target(actor: Actor, tool: str) -> tuple[Resource, str]:
    for resource in in_workspace(actor).filter(type__in=types):
        for operation in operations_of(resource):
            if alias(resource.name, operation.name) == tool:
                return resource, operation.name
    raise Refused(f"No resource has a reviewed tool named {tool}.")


def _candidates(
    actor: Actor, context: RunContext, resource: Resource, call: Used
) -> Iterator[tuple[Binding | None, dict[str, Any]]]:
    """A direct binding with one rule more; else a binding of its own, leaving roles as they are."""
    held = [*grants.effective(context.bot.pk, actor.workspace_id).filter(resource=resource)]
    held.sort(key=lambda each: call.operation not in grants.BindingGrant(each).operations)
    for binding in held:
        if binding.bot_id and binding.audience == "members":
            data = _widened(context, binding, call)
            if call.operation not in grants.BindingGrant(binding).operations:
                data["operations"] = [*data["operations"], call.operation]
            yield binding, data
    if call.operation in types[resource.type].rationed:
        raise Refused("It would take a new allowance. Choose the limits yourself, in the binding.")
    bases = [_widened(context, binding, call) for binding in held]
    for data in bases or [{"resource": resource.name, "scope": {}}]:
        for scope in types[resource.type].scopes:
            with suppress(Denied):
                data["scope"] = merged(data["scope"], scope.narrowest(resource, [call]))
        yield None, {**data, "operations": [call.operation], "audience": "members"}


def _widened(context: RunContext, binding: Binding, call: Used) -> dict[str, Any]:
    resource, rules = binding.resource, dict(binding.scope)
    proposal = Proposal(context, resource, call.operation, call.arguments, f"binding:{binding.pk}")
    for scope in types[resource.type].scopes:
        try:
            scope.check(scope.compile(binding.scope, []), proposal)
        except Denied:
            with suppress(Denied):
                rules |= scope.widen(resource, binding.scope, call)
        except Exception:  # Arguments that do not fit the tool: the Guardian will refuse them.
            raise Refused("The arguments do not fit the tool, so no rule would help.") from None
    return {**bindings.describe(binding), "scope": rules}
