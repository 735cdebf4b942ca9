"""Takes a stored message to its task: who sent it, may they, and what did they attach."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
from django.core.files.base import ContentFile
from django.db import transaction

from bots.chat import attachments
from bots.history.models import Task
from bots.runtime.tasks import MAX_MESSAGE_CHARACTERS
from gateways import commands, inbox, lines, outbox, progress, senders, threads
from gateways.accounts import channel_of
from gateways.channels import Channel
from gateways.channels.formatting import literal
from gateways.channels.messages import ChannelError, Incoming, Profile
from gateways.models import Chat, Gateway, Inbound, Sender
from monstrum.audit import log as audit
from monstrum.core import leases, limits, loop
from monstrum.core.errors import Invalid, Refused, flatten
from monstrum.core.text import storable
from monstrum.providers.messages import Part, Text

Status = Inbound.Status

MAX_ATTEMPTS = 5
LOOK_UP_SECONDS = 5
DOWNLOAD_SECONDS = 30
# Messages a minute from those who are not known: from each, and from all of a gateway's together.
STRANGER_RATE, STRANGERS_RATE = 10, 60

logger = logging.getLogger(__name__)


@dataclass
class Arrival:
    """One message on its way through the steps."""

    row: Inbound
    new_sender: bool = False
    linked: bool = False
    chat: Chat | None = None
    profile: Profile = field(default_factory=Profile)
    title: str = ""
    parts: list[Part] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @cached_property
    def message(self) -> Incoming:
        return msgspec.convert(self.row.message, Incoming)

    @property
    def gateway(self) -> Gateway:
        return self.row.gateway

    def answer(self, text: str) -> None:
        outbox.queue(self.gateway, f"inbox:{self.row.pk}", self.message.place, text)

    def close(self, status: Status, note: str = "", task: Task | None = None) -> None:
        made = task.pk if task else None
        leases.write(self.row, status=status, note=note, task=made, message={}, lease_until=None)
        transaction.on_commit(lambda: lines.pass_on(self.row, inbox.start))


def due() -> Any:
    return lines.heads(Inbound).values_list("pk", flat=True)[:1000]


async def run(key: str) -> None:
    if not (arrival := await lines.step(_claim, key)):
        return
    with leases.hold(arrival.row), suppress(leases.LeaseLost):
        try:
            channel = channel_of(arrival.gateway)
        except ChannelError as error:
            await lines.step(Arrival.close, arrival, Status.FAILED, str(error))
            return
        await _look_up(channel, arrival)
        if speaker := await lines.step(_admit, arrival):
            await _download(channel, arrival)
            if task := await lines.step(_submit, arrival, speaker):
                loop.start(progress.show(channel, task))


def _claim(key: str) -> Arrival | None:
    if not (row := lines.claim(lines.heads(Inbound), key)):
        return None
    arrival = Arrival(row)
    if row.attempt > MAX_ATTEMPTS:  # Or it would block its line for ever.
        arrival.answer("I could not take this message. Please send it again.")
        arrival.close(Status.FAILED, "Handling it kept failing. The server's log says why.")
        return None
    if row.gateway.kind.has_people:
        sender = row.gateway.people.filter(external_id=row.sender).first()
        arrival.new_sender = not (sender and sender.name)
        arrival.linked = bool(sender and sender.user_id)
        arrival.chat = row.gateway.chats.filter(external_id=arrival.message.chat).first()
    return arrival


async def _look_up(channel: Channel, arrival: Arrival) -> None:
    """Ask the platform what its event leaves out. A message is served without it too."""
    message = arrival.message
    nameless = arrival.new_sender and not message.sender_name
    if nameless or (arrival.gateway.match_email and not arrival.linked):
        with suppress(ChannelError, TimeoutError):
            async with asyncio.timeout(LOOK_UP_SECONDS):
                arrival.profile = await channel.profile(message.sender)
    arrival.title = message.chat_title
    if not (arrival.title or message.private or (arrival.chat and arrival.chat.title)):
        with suppress(ChannelError, TimeoutError):
            async with asyncio.timeout(LOOK_UP_SECONDS):
                arrival.title = await channel.chat_title(message.chat)


def _admit(arrival: Arrival) -> senders.Speaker | None:
    """Who speaks, if the message is to become a task. Otherwise it is dealt with here."""
    gateway, message = arrival.gateway, arrival.message
    if closed := inbox.why_closed(gateway, message):
        arrival.close(Status.IGNORED, closed)
        return None
    sender = Sender(gateway=gateway, external_id=message.sender)
    if gateway.kind.has_people:
        sender = senders.note_sender(gateway, message, arrival.profile)
    if sender.status == Sender.Status.BLOCKED:
        arrival.close(Status.IGNORED, "The sender is blocked.")
        return None
    speaker = senders.speaker_for(gateway, sender, arrival.chat)
    if speaker.stranger and not _within_limits(arrival, sender):
        arrival.close(Status.IGNORED, "Over the rate limit for strangers.")
        return None
    if gateway.kind.has_people and not message.button:
        _note_chat(arrival, speaker)
    if speaker.stranger and gateway.senders != Gateway.Senders.ANYONE:
        _turn_away(arrival, speaker)
        return None
    if (said := commands.obey(gateway, speaker, message)) is None:
        return speaker
    if said:
        arrival.answer(said)
    arrival.close(Status.ACCEPTED, "A command.")
    return None


def _within_limits(arrival: Arrival, sender: Sender) -> bool:
    gateway = arrival.gateway
    if not limits.allow(f"sender:{sender.pk}", STRANGER_RATE, 60):
        if gateway.senders == Gateway.Senders.ANYONE and limits.allow(f"slow:{sender.pk}", 1, 60):
            arrival.answer("That is too many messages. Wait a minute, then send this one again.")
        return False
    return limits.allow(f"strangers:{gateway.pk}", STRANGERS_RATE, 60)


def _note_chat(arrival: Arrival, speaker: senders.Speaker) -> None:
    """Keep the chats that an administrator may want to trust or deliver to."""
    message, chat = arrival.message, arrival.chat
    title = storable(speaker.sender.name if message.private else arrival.title)[:200]
    person = message.sender if message.private else ""
    changed = chat is None or chat.person != person or (title and not chat.title)
    if changed and not (message.private and speaker.stranger):
        arrival.gateway.chats.update_or_create(
            external_id=message.chat, defaults={"title": title, "person": person}
        )


def _turn_away(arrival: Arrival, speaker: senders.Speaker) -> None:
    gateway, message, sender = arrival.gateway, arrival.message, speaker.sender
    if sender.user_id:
        note = "The sender's account may not use this bot."
        if limits.allow(f"refused:{sender.pk}", 1, 3600):
            arrival.answer("Your account may not use this bot. Ask an administrator.")
    else:
        note = "The sender is not known."
        if senders.needs_code(sender, message.private):
            audit.record(speaker.actor, "sender.refused", sender, bot_id=gateway.bot_id)
            arrival.answer(commands.introduction(sender, message.private))
        elif commands.parse(gateway, message).name == "link":
            arrival.answer(commands.obey(gateway, speaker, message) or "")
    arrival.close(Status.IGNORED, note)


async def _download(channel: Channel, arrival: Arrival) -> None:
    files = arrival.message.files
    if len(files) > attachments.MAX_FILES:
        arrival.problems.append(f"I read only the first {attachments.MAX_FILES} files.")
    deadline = asyncio.get_running_loop().time() + DOWNLOAD_SECONDS
    room = MAX_MESSAGE_CHARACTERS
    for file in files[: attachments.MAX_FILES]:
        try:
            async with asyncio.timeout_at(deadline):
                raw = await channel.download(file, attachments.MAX_IMAGE_BYTES)
            (part,) = attachments.read([ContentFile(raw, file.name)])
        except Invalid as error:
            arrival.problems.append(_reason(error))
        except (ChannelError, TimeoutError, ValueError) as error:
            logger.warning("A file sent to %s was not fetched: %r", arrival.gateway, error)
            limit = attachments.MAX_IMAGE_BYTES / 1e6
            arrival.problems.append(f"I could not fetch {file.name}. The limit is {limit} MB.")
        else:
            room -= len(part.text) if isinstance(part, Text) else 0
            if room < 0:
                arrival.problems.append(f"I left out {file.name}: that is too much text at once.")
            else:
                arrival.parts.append(part)


def _submit(arrival: Arrival, speaker: senders.Speaker) -> Task | None:
    task, problems = None, arrival.problems
    if arrival.message.text or arrival.parts:
        try:
            with transaction.atomic():
                task = threads.submit(arrival.gateway, speaker, arrival.message, arrival.parts)
        except (Invalid, Refused) as error:
            problems.append("I cannot take this message." if speaker.stranger else _reason(error))
    if problems:
        arrival.answer("\n".join(map(literal, problems)))
    arrival.close(Status.ACCEPTED if task else Status.IGNORED, " ".join(problems), task)
    return task


def _reason(error: Invalid | Refused) -> str:
    return " ".join(text for _, text in flatten(error.detail))
