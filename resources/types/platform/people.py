"""Tools that speak to a person: a question that ends the turn, and a message to the inbox."""

from django.db import transaction
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.safestring import SafeString, mark_safe

from bots.history.models import Message, Task
from bots.tools import Output
from monstrum.core import limits
from monstrum.inbox.services import notify
from monstrum.providers.messages import ToolCall
from resources.types import BoundCall, Operation, arguments

UNATTENDED = {"schedule", "workflow", "bot"}  # Sources whose next message is nobody's answer.

ASK = Operation(
    "ask_user_question",
    "Ask the user one question, with choices if there are any. This ends your turn, and their "
    "next message is the answer.",
    arguments(
        ["question"],
        question={"type": "string", "pattern": r"\S", "maxLength": 2000},
        choices={
            "type": "array",
            "maxItems": 8,
            # A click sends the choice as the person's own message, so it must not be a command.
            "items": {"type": "string", "pattern": r"^[^\s\x00-\x20\x85/]", "maxLength": 200},
        },
    ),
    read_only=True,
)
SEND = Operation(
    "send_message",
    "Leave a message in the console's inbox: for the member you work for, or else for the people "
    "who manage bots.",
    arguments(
        ["text"],
        title={"type": "string", "maxLength": 150},
        text={"type": "string", "pattern": r"\S", "maxLength": 10_000, "description": "Markdown."},
    ),
)


def ask(call: BoundCall) -> Output:
    choices = [" ".join(choice.split()) for choice in call.arguments.get("choices", [])]
    listed = "\n".join(f"{number}. {choice}" for number, choice in enumerate(choices, 1))
    text = f"{call.arguments['question']}\n\n{listed}".strip()
    return Output(
        f"End your turn with this question. The user's next message is the answer.\n\n{text}",
        tainted=False,
        data={"choices": choices},
        final=text,
    )


def choices_view(task: Task, call: ToolCall, row: Message) -> SafeString | str:
    if not (call.name.endswith(ASK.name) and "choices" in row.data):
        return ""
    context = {"question": call.arguments["question"], "choices": row.data["choices"]}
    return mark_safe(render_to_string("resources/platform/_question.html", context))


@transaction.atomic
def send(call: BoundCall) -> Output:
    context, resource = call.context, call.binding.resource
    key = f"messages/{resource.pk}/{context.bot.pk}/{context.audience}"
    if not limits.allow(key, resource.config["messages_per_hour"], 3600):
        return Output("Not sent: this bot has sent too many messages this hour.", True, False)
    member = context.user_id if context.audience == "members" else None
    sender = context.bot.name + ", for a stranger" * (context.audience != "members")
    notify(
        context.workspace_id,
        "bot.message",
        f"{sender}: {call.arguments.get('title') or 'a message'}",
        call.arguments["text"],
        user_id=member,
        bot_id=context.bot.pk,
        url=reverse("task", args=[context.task_id]),
    )
    whose = "the requester" if member else "the people who manage bots"
    return Output(f"The message is in the inbox of {whose}.", tainted=False)
