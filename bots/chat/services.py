"""What a member does with conversations of their own."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from bots.access import visible_bots
from bots.chat import attachments, transcript
from bots.chat.schemas import ConversationChangeSchema
from bots.history.access import visible_conversations
from bots.history.models import Conversation, Task
from bots.models import Bot
from bots.runtime import conversations, hooks, tasks
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.schema import validate
from monstrum.core.text import storable
from monstrum.providers import choice
from monstrum.providers import services as providers
from monstrum.providers.messages import Message, ModelError, Part, Text

SOURCE = "chat"


def readable(actor: Actor) -> QuerySet[Conversation]:
    """Newest first. A standalone task is not a conversation that anyone holds."""
    rows = visible_conversations(actor).exclude(kind=Conversation.Kind.TASK).exclude(bot=None)
    return rows.order_by("-last_active_at", "-id")


def mine(actor: Actor) -> QuerySet[Conversation]:
    # With `bot__in`, SQLite reads bot by bot and sorts it all, instead of following an index.
    visible = Exists(visible_bots(actor).filter(pk=OuterRef("bot")))
    return readable(actor).filter(visible, user=actor.user_id, source=SOURCE)


def is_own(actor: Actor, conversation: Conversation) -> bool:
    return conversation.source == SOURCE and conversation.user_id == actor.user_id


def require_own(actor: Actor, conversation: Conversation) -> None:
    if not is_own(actor, conversation):
        raise PermissionDenied("Only whoever started a conversation in the chat can do this.")
    if not actor.can("bots.manage"):
        actor.require("bots.view")  # A token for reading history may not publish or delete it.


def search(rows: QuerySet[Conversation], words: str) -> QuerySet[Conversation]:
    """Those that have each word in their title, a question or an answer."""
    for word in storable(words).split()[:10]:
        said = Task.objects.filter(
            Q(instruction__icontains=word) | Q(output__icontains=word),
            conversation=OuterRef("pk"),
            superseded=False,
        )
        rows = rows.filter(Q(title__icontains=word) | Exists(said))
    return rows


@transaction.atomic(savepoint=False)
def start(*, actor: Actor, bot: Bot, source: str = SOURCE, **fields: Any) -> Conversation:
    """A new session, which opens with the bot's greeting. The caller has checked access."""
    conversation = conversations.start(actor=actor, bot=bot, source=source, **fields)
    if bot.greeting:
        conversations.add_messages(conversation, [Message("assistant", [Text(bot.greeting)])])
    return conversation


@transaction.atomic(savepoint=False)
def send(
    *, actor: Actor, bot: Bot, conversation: Conversation, text: str, files: Sequence[Part] = ()
) -> Task:
    require_own(actor, conversation)
    if conversation.model and not bot.lock_model:
        with suppress(ModelError):  # The run reports that there is no provider at all.
            chosen = choice.choose(actor.workspace_id, conversation.provider_id, conversation.model)
            if chosen.name not in chosen.provider.model_names:
                raise Refused(f"{chosen} is no longer offered. Choose another model.")
    if files and not (conversation.title or text.strip()):
        title = conversations.title_from(attachments.name_of(files[0]))
        audit.save(actor, "conversation", conversation, {"title": title}, bot_id=bot.pk)
    return tasks.submit(
        actor=actor,
        bot=bot,
        instruction=text,
        attachments=files,
        source=SOURCE,
        conversation=conversation,
        launch="here",
    )


@transaction.atomic
def regenerate(*, actor: Actor, bot: Bot, conversation: Conversation, task_id: Any = None) -> Task:
    """Answer the last message again. The model no longer sees the old answer; history keeps it."""
    require_own(actor, conversation)
    last = transcript.shown_tasks(conversation).first()
    if not last or task_id not in (None, last.pk):
        raise Refused("Only the last answer can be regenerated.")
    if not last.finished_at:
        raise Refused("The answer is not finished. Stop it first.")
    if not Task.objects.filter(pk=last.pk, superseded=False).update(superseded=True):
        raise Refused("The answer is already being regenerated.")
    audit.record(actor, "task.superseded", last, bot_id=bot.pk, task_id=last.pk)
    hooks.announce(last)
    files = attachments.of_task(last)
    return send(actor=actor, bot=bot, conversation=conversation, text=last.instruction, files=files)


@transaction.atomic
def stop(*, actor: Actor, conversation: Conversation, task_id: Any = None) -> None:
    """Cancel one message, or all that are unfinished. The caller has checked the right."""
    unfinished = conversation.tasks.filter(finished_at=None).order_by("-id")  # The queue first.
    for task in unfinished.filter(pk=task_id) if task_id else unfinished:
        tasks.abort(actor, task, f"Stopped by {actor.name}.")


@transaction.atomic(savepoint=False)
def change(*, actor: Actor, conversation: Conversation, data: dict[str, Any]) -> Conversation:
    """Rename a conversation, or choose its model."""
    require_own(actor, conversation)
    values = validate(ConversationChangeSchema, data)
    if values.keys() & {"provider", "model"}:
        values |= _model(actor, conversation, values.pop("provider", None), values.get("model", ""))
    audit.save(actor, "conversation", conversation, values, bot_id=conversation.bot_id)
    return conversation


def _model(actor: Actor, conversation: Conversation, name: str | None, model: str) -> dict:
    if not (name or model):
        return {"provider_id": None, "model": ""}
    bot = Bot.objects.get(pk=conversation.bot_id or 0)
    if bot.lock_model:
        raise Refused("Provider locked by bot" if name else "Model locked by bot")
    offered = providers.in_workspace(actor)
    present = conversation.provider_id if name is None else None
    if name:
        provider = offered.filter(name__iexact=name).first()
    else:
        provider = offered.filter(pk=present or bot.provider_id or 0).first()
        provider = provider or offered.filter(default=True).first()
    if not provider:
        raise Invalid({"provider": f"This workspace has no provider {name or 'yet'}."})
    model = model or next(iter(provider.model_names), "")
    if model not in provider.model_names:
        raise Invalid({"model": f"{provider} does not list the model {model}."})
    return {"provider_id": provider.pk, "model": model}


def end(*, actor: Actor, conversation: Conversation) -> None:
    require_own(actor, conversation)
    if conversation.tasks.filter(finished_at=None).exists():
        raise Refused("The bot is still answering. Stop it or wait, then end the session.")
    conversations.end(actor=actor, conversation=conversation)


@transaction.atomic
def delete(*, actor: Actor, conversation: Conversation) -> None:
    """It leaves the chat, and its links stop working. Its tasks stay in the history."""
    require_own(actor, conversation)
    stop(actor=actor, conversation=conversation)
    now = timezone.now()
    Conversation.objects.filter(pk=conversation.pk).update(deleted_at=now, ended_at=now)
    conversation.shares.all().delete()
    audit.record(actor, "conversation.deleted", conversation.pk, bot_id=conversation.bot_id)
