"""Puts the system prompt together."""

from collections.abc import Iterable

from bots.prompts.templates import template_for
from bots.registries import prompt_sections
from bots.tools import Offer, RunContext


def instructions(context: RunContext) -> str:
    """The base template or the bot's own prompt, who the bot is, and what other apps add."""
    bot = context.bot
    key = "task" if context.kind == "task" else "session"
    sections = [
        bot.system_prompt or template_for(bot, context.workspace_id, key),
        f"Your name is {bot.name}. {bot.description}",
        template_for(bot, context.workspace_id, "group") if context.kind == "group" else "",
        *(section(context) for section in prompt_sections.values()),
    ]
    return "\n\n".join(text.strip() for text in sections if text)


def preview(context: RunContext, offers: Iterable[Offer]) -> str:
    return f"{instructions(context)}\n\n{resource_summary(offers)}"


def resource_summary(offers: Iterable[Offer]) -> str:
    """What the bot can reach right now. It changes when a binding does."""
    tools: dict[str, list[str]] = {}
    limits: dict[str, dict[str, None]] = {}
    for offer in (each for each in offers if not each.tool.internal):
        tools.setdefault(offer.tool.resource, []).append(offer.tool.name)
        limits.setdefault(offer.tool.resource, {}).update((g.summary, None) for g in offer.grants)
    lines = [
        f"- {name}: {', '.join(tools[name])}. {' '.join(limits[name])}".strip() for name in tools
    ]
    return "## Available resources\n" + ("\n".join(lines) or "None. You have no tools.")
