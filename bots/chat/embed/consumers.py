"""The socket of anonymous visitors, and of a manager who tries the chat as one."""

import io
import ipaddress
from uuid import UUID

from allauth.account.adapter import get_adapter
from django.core import signing
from django.core.handlers.asgi import ASGIRequest
from django.http import Http404

from bots.access import get_bot
from bots.chat import services
from bots.chat.consumers import member
from bots.chat.embed import services as embeds
from bots.chat.models import Embed
from bots.chat.sockets import ChatSocket, Command
from bots.history.models import Conversation, Task
from bots.runtime import tasks
from monstrum.core import asgi, limits
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused

MAX_CHARACTERS = 4000
MAX_UNFINISHED = 3
READS_PER_MINUTE = 120


def address_of(scope: asgi.Scope) -> str:
    """What one visitor cannot cheaply change: an IPv4 address, or an IPv6 /64.

    It is found as for sign-in, so the same setting says which proxies to believe.
    """
    request = ASGIRequest({**scope, "method": "GET"}, io.BytesIO())
    found = ipaddress.ip_address(get_adapter().get_client_ip(request))
    found = getattr(found, "ipv4_mapped", None) or found
    return str(ipaddress.ip_network((found, 64), strict=False) if found.version == 6 else found)


class VisitorConsumer(ChatSocket):
    """A visitor is whoever holds the signed id of a conversation. No cookie is involved."""

    details = False
    embed: Embed

    def authorize(self) -> None:
        self.embed = embeds.published(self.route["key"])
        self.bot = self.embed.bot
        self.actor = Actor(self.embed.workspace_id, "visitor", "embed")

    @property
    def signer(self) -> signing.Signer:
        return signing.Signer(salt=f"embed:{self.actor.workspace_id}:{self.bot.pk}")

    def handle_of(self, conversation: Conversation) -> str:
        return self.signer.sign(str(conversation.pk))

    def find(self, handle: str) -> Conversation | None:
        try:
            found = Conversation.objects.filter(pk=self.signer.unsign(handle))
        except signing.BadSignature:
            return None
        # An idle session is not shown again: the next person at that browser may be another.
        return found.filter(ended_at=None, deleted_at=None).first()

    def admit(self, command: Command) -> None:
        embed, address = self.embed, address_of(self.scope)
        key = f"embed:{embed.workspace_id}:{embed.bot_id}"
        if command.type != "send":
            if not limits.allow(f"{key}:read:{address}", READS_PER_MINUTE, 60):
                raise Refused("That was too fast. Wait a minute, then reload.")
            return
        if len(command.text) > MAX_CHARACTERS:
            raise Invalid(f"A message can have {MAX_CHARACTERS:,} characters at most.")
        if self.follower and len(self.follower.active) >= MAX_UNFINISHED:
            raise Refused("Wait for an answer before you send more.")
        if not limits.allow(f"{key}:send:{address}", embed.messages_per_minute, 60):
            raise Refused("You have sent many messages. Wait a minute, then try again.")
        if not limits.allow(f"{key}:all", embed.messages_per_hour, 3600):
            raise Refused("This chat is very busy. Try again later.")

    def start(self, conversation_id: UUID) -> Conversation:
        return services.start(
            actor=self.actor, bot=self.bot, source=embeds.SOURCE, id=conversation_id
        )

    def submit(self, conversation: Conversation, command: Command) -> Task:
        visitor = conversation.pk.hex
        try:
            return tasks.submit(
                actor=Actor(self.actor.workspace_id, f"visitor {visitor[-8:]}", "embed"),
                bot=self.bot,
                instruction=command.text,
                source=embeds.SOURCE,
                conversation=conversation,
                stranger=True,
                origin=embeds.origin(self.bot, visitor),
                launch="here",
            )
        except Refused:  # Why, such as a spent budget, is no business of a visitor's.
            raise Refused("This chat is not available at the moment.") from None

    def act(self, conversation: Conversation, command: Command) -> None:
        if command.type == "stop":
            services.stop(actor=self.actor, conversation=conversation, task_id=command.id)
        else:
            super().act(conversation, command)


class PreviewConsumer(VisitorConsumer):
    """The same rights and limits as a visitor's, also while the embed is off."""

    def authorize(self) -> None:
        manager = member(self)
        if not manager.can("bots.manage"):
            raise Http404
        self.bot = get_bot(manager, self.route["slug"])
        self.embed = embeds.settings_of(manager.workspace_id, self.bot.pk)
        self.actor = Actor(manager.workspace_id, "visitor", "embed")
