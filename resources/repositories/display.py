"""Edits as the chat shows them."""

from django.template.loader import render_to_string
from django.utils.safestring import SafeString, mark_safe

from bots.history.models import Message, Task
from monstrum.core import markdown
from monstrum.providers.messages import ToolCall


def diff_html(text: str) -> SafeString:
    # A zero-width space keeps a fence in the text from closing ours.
    return markdown.render(
        "```diff\n" + text.replace("\r", "").replace("```", "`\u200b``") + "\n```"
    )


def call_view(task: Task, call: ToolCall, row: Message) -> SafeString | str:
    diff = row.data.get("diff")
    if not (isinstance(diff, str) or row.data.get("may_have_written")):
        return ""
    context = {
        "diff": diff and diff_html(diff),
        "conversation": task.origin.get("checkout") or task.conversation_id,
    }
    return mark_safe(render_to_string("repositories/_edit.html", context))
