"""Which conversation a message continues, and what its task is told."""

from collections.abc import Sequence

from bots.history.models import Conversation, Task
from bots.runtime import conversations, tasks
from gateways import inbox
from gateways.channels.messages import Incoming, Place
from gateways.models import Gateway, Outbound, Thread
from gateways.senders import Speaker
from monstrum.core.text import shorten
from monstrum.providers.messages import Part

SOURCE = "gateway"
REPORT_CHARACTERS = 20_000


def submit(gateway: Gateway, speaker: Speaker, message: Incoming, parts: Sequence[Part]) -> Task:
    text, tainted, conversation = message.text, message.tainted, None
    if not (message.private or text.startswith("/")):  # A command has to come first.
        text = f"{speaker.sender.name or speaker.sender.external_id}: {text}"
    if not message.single:
        thread = _thread(gateway, speaker, message)
        conversation, sent = thread.conversation, inbox.quoted(gateway, message)
        is_new_report = (
            sent and sent.kind == Outbound.Kind.REPORT and sent.pk != thread.quoted_report
        )
        if sent and is_new_report and not text.startswith("/"):
            report = shorten(sent.text, REPORT_CHARACTERS)
            text += f"\n\n[This is a reply to a report that you sent here:]\n{report}"
            thread.quoted_report, tainted = sent.pk, tainted or sent.tainted
        thread.last_sender = message.sender
        thread.save()
    facts = {
        "id": gateway.pk,
        "name": gateway.name,
        "chat": message.chat,
        "sender": message.sender,
        "private": message.private,
        "thread": message.thread,
        "message": message.id,
    }
    return tasks.submit(
        actor=speaker.actor,
        bot=gateway.bot,
        instruction=text,
        source=SOURCE,
        conversation=conversation,
        attachments=parts,
        stranger=speaker.stranger,
        tainted=tainted,
        origin={"gateway": facts},
        launch="here",
    )


def place_of(task: Task) -> Place:
    facts = task.origin["gateway"]
    return Place(facts["chat"], facts.get("thread", ""), facts.get("message", ""))


def leave(gateway: Gateway, speaker: Speaker, message: Incoming) -> None:
    """End the conversation, so that the next message starts another."""
    mine = gateway.threads.filter(line=message.line, strangers=speaker.stranger)
    for conversation in Conversation.objects.filter(pk__in=mine.values("conversation")):
        conversations.end(actor=speaker.actor, conversation=conversation)
    mine.update(conversation=None)


def _thread(gateway: Gateway, speaker: Speaker, message: Incoming) -> Thread:
    actor = speaker.actor
    thread, _ = Thread.objects.select_for_update(no_key=True).get_or_create(
        gateway=gateway, line=message.line, strangers=speaker.stranger
    )
    current = thread.conversation
    if (
        current is None
        or current.ended_at
        or current.deleted_at
        or (message.private and current.user_id != actor.user_id)  # Linked or unlinked since.
    ):
        kind = Conversation.Kind.SESSION if message.private else Conversation.Kind.GROUP
        thread.quoted_report = None
        thread.conversation = conversations.start(
            actor=actor,
            bot=gateway.bot,
            source=SOURCE,
            kind=kind,
            title=conversations.title_from(message.text),
        )
    elif actor.user_id and actor.user_id != current.user_id:
        current.participants.add(actor.user_id)
    return thread
