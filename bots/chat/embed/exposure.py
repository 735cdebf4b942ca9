"""What a visitor can reach, asked of the Guardian just as a visitor's run would ask."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bots.access import in_workspace
from bots.chat.embed import services
from bots.models import Bot
from bots.runtime import guardian
from bots.tools import Grant, Offer, RunContext


@dataclass
class Reach:
    bot: Bot
    callers: list[str]  # The bots and workflows that hand the work on to it, outermost first.
    tools: list[dict[str, Any]]
    answers: bool  # False when a workflow only calls one of its tools, and asks no model.


def of_bot(workspace_id: int, bot: Bot) -> list[Reach]:
    """The bot itself, then each that it can set to work for a visitor, also through a workflow."""
    context = RunContext(
        workspace_id,
        bot,
        source=services.SOURCE,
        kind="session",
        audience="everyone",
        tainted=True,
        origin=services.origin(bot, ""),
    )
    direct = guardian.resolve(replace(context, mode="tool"))
    commands = {name: o for name, o in direct.items() if any(map(_workflow_of, o.grants))}
    return list(_walk(context, {**commands, **guardian.resolve(context)}, ()))


def _workflow_of(grant: Grant) -> Any:
    return getattr(getattr(grant, "binding", None), "workflow", None)


def _walk(
    context: RunContext, offers: Mapping[str, Offer], path: tuple[Any, ...]
) -> Iterator[Reach]:
    bot = context.bot
    granted = [
        (o.tool, grant) for o in offers.values() if not o.tool.internal for grant in o.grants
    ]
    tools = [
        {
            "bot": bot.slug,
            "resource": tool.resource,
            "operation": tool.operation,
            "read_only": tool.read_only,
            "limits": grant.summary,
            "approval": grant.approval,
        }
        for tool, grant in granted
    ]
    yield Reach(bot, [*map(str, path)], tools, context.mode != "tool")

    for _, grant in granted:
        binding = getattr(grant, "binding", None)
        if workflow := _workflow_of(grant):
            if workflow not in path:
                yield from _steps(context, workflow.nodes, (*path, bot, workflow))
        elif binding and binding.resource.type == "bot":
            yield from _delegate(context, binding, (*path, bot))


def _delegate(context: RunContext, binding: Any, path: tuple[Any, ...]) -> Iterator[Reach]:
    bot, links = context.bot, context.origin.get("delegation", [])
    uncalled = in_workspace(context.workspace_id).exclude(
        pk__in=[bot.pk, *(link["bot"] for link in links)]
    )
    for callee in uncalled.filter(pk=binding.resource.config["bot_id"]):
        link = {"bot": bot.pk, "name": bot.name, "binding": binding.pk, "callee": callee.pk}
        origin = {**context.origin, "delegation": [*links, {**link, "kind": context.kind}]}
        inner = replace(context, bot=callee, source="bot", mode="agent", origin=origin)
        yield from _walk(inner, guardian.resolve(inner), path)


def _steps(
    context: RunContext, nodes: list[dict[str, Any]], path: tuple[Any, ...]
) -> Iterator[Reach]:
    """A bot node can use all that its bot offers to everyone, and a tool node its one tool."""
    uses = {(n["bot"].lower(), n.get("tool", "")) for n in nodes if n["type"] in ("bot", "tool")}
    for slug, tool in sorted(uses):
        for bot in in_workspace(context.workspace_id).filter(slug=slug):
            mode = "tool" if tool else "agent"
            inner = replace(context, bot=bot, source="workflow", kind="task", mode=mode)
            offers = {n: o for n, o in guardian.resolve(inner).items() if tool in ("", n)}
            if offers or not tool:
                yield from _walk(inner, offers, path)
