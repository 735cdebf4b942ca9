"""Subagents on other apps' pages."""

from typing import Any

from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe

from bots.history.models import Message, Task
from bots.models import Bot
from monstrum.core.console import ConsoleRequest, Panel
from monstrum.providers.messages import ToolCall
from resources.repositories.checkouts import Checkout
from resources.subagents import agent, services
from resources.subagents.builtin import EXPLORER


def _picking(request: ConsoleRequest, bot: Bot) -> dict[str, Any]:
    actor = request.actor
    return {"subagents": services.managed(actor), "picked": services.of_bot(actor, bot)}


picker = Panel("bot.settings", "subagents/_picker.html", _picking)


def call_view(task: Task, call: ToolCall, row: Message) -> SafeString | str:
    if call.name != agent.NAME or "task" not in row.data:
        return ""
    name, checkouts = call.arguments["subagent"], Checkout.of(task.conversation_id, 0).folder.parent
    context = {
        "name": name,
        "child": row.data["task"],
        "conversation": name != EXPLORER.name and checkouts.exists() and task.conversation_id,
    }
    return mark_safe(render_to_string("subagents/_call.html", context))
