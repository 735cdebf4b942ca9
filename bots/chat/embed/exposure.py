"""What a visitor can reach, asked of the Guardian just as a visitor's run would ask."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from bots.access import in_workspace
from bots.chat.embed import services
from bots.models import Bot
from bots.runtime import guardian
from bots.tools import RunContext


@dataclass
class Reach:
    bot: Bot
    callers: list[str]  # The bots that hand the work on to this one, outermost first.
    tools: list[dict[str, Any]]


def of_bot(workspace_id: int, bot: Bot) -> list[Reach]:
    """The bot itself, then each bot that it can delegate to on a visitor's behalf."""
    context = RunContext(
        workspace_id,
        bot,
        source=services.SOURCE,
        kind="session",
        audience="everyone",
        tainted=True,
        origin=services.origin(bot, ""),
    )
    return list(_walk(context, []))


def _walk(context: RunContext, links: list[dict[str, Any]]) -> Iterator[Reach]:
    bot, offers = context.bot, guardian.resolve(context).values()
    granted = [(o.tool, grant) for o in offers if not o.tool.internal for grant in o.grants]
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
    yield Reach(bot, [link["name"] for link in links], tools)

    uncalled = in_workspace(context.workspace_id).exclude(
        pk__in=[bot.pk, *(link["bot"] for link in links)]
    )
    for _, grant in granted:
        binding = getattr(grant, "binding", None)
        if binding and binding.resource.type == "bot":
            for callee in uncalled.filter(pk=binding.resource.config["bot_id"]):
                link = {"bot": bot.pk, "name": bot.name, "binding": binding.pk, "callee": callee.pk}
                chain = [*links, {**link, "kind": context.kind}]
                origin = {**context.origin, "delegation": chain}
                yield from _walk(replace(context, bot=callee, source="bot", origin=origin), chain)
