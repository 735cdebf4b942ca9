"""The one gate that every tool call passes. Whatever it cannot establish is a denial."""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from bots.models import Bot
from bots.registries import guards, tool_sources
from bots.tools import Arguments, Denied, Grant, Guard, Match, Offer, RunContext, Tool
from monstrum.core.secrets import UnreadableSecret

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    verdict: Literal["allow", "ask", "deny"]
    reason: str
    tool: Tool | None = None
    grant: Grant | None = None
    arguments: Arguments = field(default_factory=dict)  # Exactly what may run.
    waivable: bool = False  # An approver may stop this question for the conversation.


def resolve(context: RunContext) -> dict[str, Offer]:
    """The tools that this run may see, from the grants as they are now."""
    offers: dict[str, Offer] = {}
    if context.mode == "bare":
        return offers
    for source in tool_sources.values():
        offers.update(source(context))
    if context.audience != "members":
        public = (
            (n, o.tool, [g for g in o.grants if g.audience == "everyone"])
            for n, o in offers.items()
        )
        offers = {name: Offer(tool, grants) for name, tool, grants in public if grants}
    for guard in _guards(context):
        offers = {
            n: o for n, o in offers.items() if o.tool.internal or guard.admits(context, o.tool)
        }
    return offers


def decide(
    context: RunContext,
    offers: Mapping[str, Offer],
    name: str,
    arguments: Arguments,
    waived: Collection[str] = (),
) -> Decision:
    """Allow, deny or ask, with the reason. It runs nothing and records nothing."""
    offer = offers.get(name)
    if offer is None:
        return Decision("deny", f"This bot has not been granted a tool named {name}.")
    try:
        return _weigh(context, offer, arguments, name in waived)
    except Denied as denial:
        return Decision("deny", str(denial), offer.tool)
    except Exception:
        logger.exception("The check of %s failed", name)
        return Decision(
            "deny", "The permission check failed. The server's log says why.", offer.tool
        )


def _guards(context: RunContext) -> Iterable[Guard]:
    return filter(None, (guard.for_run(context) for guard in guards.values()))


def _weigh(context: RunContext, offer: Offer, arguments: Arguments, waived: bool) -> Decision:
    tool = offer.tool
    if context.bot.status == Bot.Status.DISABLED:
        raise Denied("The bot has been disabled or deleted.")
    for error in tool.validator.iter_errors(arguments):
        place = ".".join(map(str, error.instance_path))
        raise Denied(
            f"The arguments do not fit the tool{place and f' at {place}'}: {error.message[:300]}"
        )
    must_ask = ""
    for guard in () if tool.internal else _guards(context):
        if limit := guard.check(context, tool, arguments):
            must_ask = must_ask or limit.ask
            arguments = arguments if limit.arguments is None else limit.arguments

    question, refusals = None, []
    for grant in offer.grants:
        try:
            match = grant.check(context, tool, arguments)
            grant.secrets()
        except (Denied, UnreadableSecret) as denial:
            refusals.append(f"{denial} ({grant.label})")
            continue
        exact = arguments if match.arguments is None else match.arguments
        firm = must_ask or match.ask
        why = firm or _why_ask(context, tool, grant, match)
        waivable = not (firm or grant.forbid_self_approval)
        if not why or (waived and waivable):
            allowed = f"Allowed by {grant.label}{match.rule and f': {match.rule}'}."
            standing = why and " An approver allowed this tool for the rest of the conversation."
            return Decision("allow", allowed + standing, tool, grant, exact)
        question = question or Decision("ask", why, tool, grant, exact, waivable)
    if question:
        return question
    raise Denied("\n".join(refusals))


def _why_ask(context: RunContext, tool: Tool, grant: Grant, match: Match) -> str:
    if grant.approval == "never":
        return ""
    if grant.approval != "when_tainted":
        return f"Every call under {grant.label} needs approval."
    if context.tainted and not (tool.read_only or match.vouched):
        return "The conversation holds outside text, and this tool can change something."
    return ""
