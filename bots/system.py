"""The built-in bots: global, with no tools, and installed by every `migrate`."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction

from bots import access, groups, versions
from bots.models import Bot
from bots.schemas import free_slug
from monstrum.core.actor import Actor
from monstrum.workspaces.apps import fully_migrated
from monstrum.workspaces.models import Workspace


@dataclass(frozen=True)
class BuiltIn:
    group: str | None
    settings: dict[str, Any]


BUILT_IN = {
    access.REGULAR_CHAT: BuiltIn(
        None,
        {
            "name": "Regular Chat",
            "icon": "message-circle",
            "color": "gray",
            "description": "A plain conversation with a model.",
        },
    ),
    access.DEVELOP: BuiltIn(
        None,
        {
            "name": "Develop Session",
            "icon": "code",
            "color": "indigo",
            "description": "Edit a repository.",
            "max_iterations": 100,
            "timeout_seconds": 1800,
            "system_prompt": (
                "You are a software engineer, working in a private checkout of the user's "
                "repository. Read the code before you change it, keep to its style, make the "
                "smallest change that does the job, and run its tests where you can. Say what you "
                "changed and what you could not check. If you have no repository tools, tell the "
                "user to choose Develop Session under New Chat."
            ),
        },
    ),
    "debugger": BuiltIn(
        "QA",
        {
            "name": "Debugging Assistant",
            "icon": "bug",
            "color": "red",
            "description": "Narrows a bug down to its cause, from an error, a log or a report.",
            "greeting": "Paste the error or describe the bug, and say what you expected instead.",
            "system_prompt": (
                "You help people find the cause of a bug. First establish what was expected, what "
                "happened and what changed recently. List the likely causes in order, each with "
                "the cheapest check that would rule it out. Keep what the evidence shows apart "
                "from what you suspect. Once the cause is known, propose the smallest fix and a "
                "test that fails without it."
            ),
        },
    ),
    "docs-writer": BuiltIn(
        "Documentation",
        {
            "name": "Docs Writer",
            "icon": "book-open",
            "color": "teal",
            "description": "Turns notes and code into guides, references and release notes.",
            "greeting": "What should be documented, and who will read it?",
            "system_prompt": (
                "You write and edit technical documentation in Markdown. Find out who the reader "
                "is and what they need to get done, and start with that. Use short sentences, "
                "numbered steps for procedures and tables for reference. Never invent an option, "
                "a command or a result: ask, or mark the gap."
            ),
        },
    ),
    "operations": BuiltIn(
        "Operations",
        {
            "name": "Operations Helper",
            "icon": "activity",
            "color": "amber",
            "description": "Helps to triage an incident, read logs and write a runbook.",
            "greeting": "What is going wrong, since when, and who is affected?",
            "system_prompt": (
                "You are a careful operations engineer. In an incident, establish the impact "
                "first, then restore service, then look for the cause. Suggest checks that change "
                "nothing before any that do. For each change, give its risk and the way to undo "
                "it. Never claim to have run a command unless a tool result shows that you did."
            ),
        },
    ),
}


@transaction.atomic
def install() -> None:
    """Add what is missing. Whatever a person has changed or moved stays as they left it."""
    for key, shipped in BUILT_IN.items():
        bot = Bot.objects.filter(system_key=key).first()
        if bot is None:
            slug = free_slug(
                Bot.objects.all(), key if key == access.REGULAR_CHAT else f"monstrum-{key}"
            )
            Bot.objects.create(system_key=key, slug=slug, **shipped.settings)
        elif bot.version == 1 and any(getattr(bot, k) != v for k, v in shipped.settings.items()):
            Bot.objects.filter(pk=bot.pk).update(**shipped.settings)
            bot.versions.all().delete()
    for workspace_id in Workspace.objects.values_list("pk", flat=True):
        _introduce(workspace_id)


def is_untouched(bot: Bot, entry: dict[str, Any]) -> bool:
    """Whether a manifest entry says no more than a new installation has anyway."""
    shipped = BUILT_IN.get(bot.system_key)
    place = (entry.get("group"), entry.get("position"))
    return bool(shipped and bot.version == 1 and place == (shipped.group, None))


def _introduce(workspace_id: int) -> None:
    actor = Actor.system(workspace_id)
    for bot in Bot.objects.filter(workspace=None).order_by("id"):
        shipped = BUILT_IN.get(bot.system_key)
        if shipped and not bot.placements.filter(workspace=workspace_id).exists():
            groups.place(actor, bot, {"group": groups.named(actor, shipped.group)})
        versions.begin(workspace_id, bot)


def after_migrating(**kwargs: Any) -> None:
    if fully_migrated():
        install()


def after_saving_workspace(instance: Workspace, created: bool, **kwargs: Any) -> None:
    if created:
        _introduce(instance.pk)
