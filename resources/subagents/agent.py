"""The Agent tool. A subagent is a child task of the same bot, which a guard narrows.

`origin["subagent"]` is {"id", "name", "task", "call", "source", "kind"}: the last four are the
parent's. It names the subagent, never its tools, so an edit takes hold in the middle of a run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from django.db.models import Exists, QuerySet

from bots.history.models import Task
from bots.runtime import conversations, guardian
from bots.tools import (
    Arguments,
    Call,
    Denied,
    Grant,
    Guard,
    Offer,
    Output,
    RunContext,
    Tool,
    ToolError,
)
from monstrum.core.actor import Actor
from monstrum.core.prepared import Param, Select
from resources.grants import BindingGrant
from resources.subagents.builtin import BUILT_IN, EVERYTHING, EXPLORER
from resources.subagents.models import Subagent
from resources.types import arguments
from resources.types.bot import running

NAME = "Agent"
MAX_PER_TASK = 20
_ROLE = (
    "You are the subagent {name}. Your message comes from the assistant that started you, which "
    "reads only your final answer, so put everything it needs there. You cannot ask questions."
)


def picked(bot_id: Any, workspace_id: Any) -> QuerySet[Subagent]:
    return Subagent.objects.filter(bots=bot_id, workspace=workspace_id)


def has_picked(bot_id: Param, workspace_id: Param) -> Exists:
    return Exists(picked(bot_id, workspace_id))


class _Starting(Grant):
    label = "the bot's subagents"
    summary = "Subagents have at most your own tools."
    audience = "everyone"
    approval = "never"  # Each call of the subagent's is decided on its own.
    timeout_seconds = None

    def __init__(self, subagents: Sequence[Subagent]) -> None:
        self.subagents = {each.name: each for each in subagents}

    async def execute(self, call: Call) -> Output:
        start = partial(_start, call, self.subagents[call.arguments["subagent"]])
        return await running.run_child(call, start, call.context.bot.timeout_seconds)


def _offer(custom: Sequence[Subagent]) -> dict[str, Offer]:
    grant = _Starting([*BUILT_IN.values(), *custom])
    listed = "".join(f"\n- {name}: {each.description}" for name, each in grant.subagents.items())
    description = (
        "Hand a task to a subagent and get its answer. It shares your files but cannot see this "
        f"conversation, so say all that it needs. Several can work at once.{listed}"
    )
    takes = arguments(
        ["subagent", "prompt"],
        subagent={"type": "string", "enum": [*grant.subagents]},
        prompt={"type": "string", "pattern": r"\S"},
    )
    return {
        NAME: Offer(Tool(NAME, "+subagents", NAME, description, takes, repeatable=True), [grant])
    }


_plain = _offer([])
_custom = Select(lambda: picked(Param("bot"), Param("workspace"))).derive(_offer)


def offers(context: RunContext, bound: Mapping[str, Offer]) -> Mapping[str, Offer]:
    """For a run that can use a repository, or that has any tool and picked subagents."""
    if context.mode != Task.Mode.AGENT or "subagent" in context.origin:
        return {}
    usable = [
        grant
        for offer in bound.values()
        for grant in offer.grants
        if isinstance(grant, BindingGrant) and context.audience in ("members", grant.audience)
    ]
    if any(getattr(grant.binding, "has_subagents", False) for grant in usable):
        return _custom(bot=context.bot.pk, workspace=context.workspace_id)
    return _plain if any(grant.resource.type == "repository" for grant in usable) else {}


def _start(call: Call, subagent: Subagent, parent: Task) -> Task:
    context, bot = call.context, call.context.bot
    if parent.children.filter(bot=bot).count() >= MAX_PER_TASK:
        raise ToolError(f"A task can start {MAX_PER_TASK} subagents at most.")
    # Whoever asked was let in to this very bot already.
    rights = frozenset({f"bot:{bot.pk}"})
    sender = Actor(context.workspace_id, parent.requester, "bot", context.user_id, rights)
    chooser = subagent if subagent.provider_id else parent.conversation
    conversation = conversations.start(
        actor=sender,
        bot=bot,
        source="bot",
        kind="task",
        title=conversations.title_from(f"{subagent}: {call.arguments['prompt']}"),
        instructions=f"{_ROLE.format(name=subagent)}\n\n{subagent.prompt}",
        provider_id=chooser.provider_id,
        model=chooser.model,
    )
    link = {
        "id": subagent.pk,
        "name": subagent.name,
        "task": str(parent.pk),
        "call": str(call.id),
        "source": context.source,
        "kind": context.kind,
    }
    checkout = context.origin.get("checkout") or str(context.conversation_id)
    return running.submit_child(
        context,
        parent,
        actor=sender,
        bot=bot,
        instruction=call.arguments["prompt"],
        conversation=conversation,
        origin={**context.origin, "subagent": link, "checkout": checkout},
    )


class _Narrowed(Guard):
    def __init__(self, name: str, tools: set[str]) -> None:
        self.name, self.tools = name, tools

    def admits(self, context: RunContext, tool: Tool) -> bool:
        return tool.name in self.tools

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> None:
        if not self.admits(context, tool):
            raise Denied(f"The subagent {self.name} may not use {tool.operation}.")


class SubagentGuard(Guard):
    def for_run(self, context: RunContext) -> Guard | None:
        """What the parent would be offered now, and the subagent lists. One that is gone has none."""
        if not (link := context.origin.get("subagent")):
            return None
        custom = picked(context.bot.pk, context.workspace_id).filter(pk=link["id"])
        subagent = custom.first() if link["id"] else BUILT_IN[link["name"]]
        origin = {key: value for key, value in context.origin.items() if key != "subagent"}
        parent = replace(context, source=link["source"], kind=link["kind"], origin=origin)
        offered = guardian.resolve(parent).items()
        tools = {name for name, offer in offered if subagent and _lists(subagent, offer.tool)}
        return _Narrowed(link["name"], tools - {NAME})


def _lists(subagent: Subagent, tool: Tool) -> bool:
    if subagent is EXPLORER and not tool.read_only:  # Another server's tool may be called Read.
        return False
    return EVERYTHING in subagent.tools or tool.operation in subagent.tools
