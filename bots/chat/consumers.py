"""The console's chat socket."""

from uuid import UUID

from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import CharField, DateTimeField, Exists, UUIDField
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone

from bots.access import get_bot
from bots.chat import services
from bots.chat.sockets import ChatSocket, Command
from bots.history.models import Conversation, Task
from bots.runtime import approvals
from monstrum.core.actor import Actor
from monstrum.core.prepared import Param, Select
from monstrum.workspaces.access import actor_for
from monstrum.workspaces.models import User

_signed_in = Select(
    lambda: User.objects.filter(
        Exists(
            Session.objects.filter(
                pk=Param("session", CharField()), expire_date__gt=Param("now", DateTimeField())
            )
        ),
        pk=Param("user"),
    )
).derive(list)
_conversation = Select(
    lambda: Conversation.objects.filter(pk=Param("id", UUIDField()), deleted_at=None)
)


def member(socket: ChatSocket) -> Actor:
    """Whoever opened the socket, unless they have signed out or have a new password."""
    opener, session = socket.scope["user"], socket.scope["session"].session_key
    for user in _signed_in(user=opener.pk, session=session, now=timezone.now()):
        if user.password == opener.password and (
            actor := actor_for(user, socket.route["workspace"])
        ):
            return actor
    raise Http404


class ChatConsumer(ChatSocket):
    details = True

    def authorize(self) -> None:
        self.actor = member(self)
        self.bot = get_bot(self.actor, self.route["slug"])
        if self.follower:
            followed = self.follower.conversation
            if services.is_own(self.actor, followed):
                current = next(iter(_conversation(id=followed.pk)), None)
            else:
                current = self.find(str(followed.pk))
            if not current or current.bot_id != self.bot.pk:
                raise Http404
            self.follower.conversation = current

    def find(self, handle: str) -> Conversation | None:
        try:
            return services.readable(self.actor).filter(bot=self.bot, pk=handle).first()
        except ValidationError:
            return None

    def start(self, conversation_id: UUID) -> Conversation:
        return services.start(actor=self.actor, bot=self.bot, id=conversation_id)

    def submit(self, conversation: Conversation, command: Command) -> Task:
        self._choose(conversation, command)
        return services.send(
            actor=self.actor, bot=self.bot, conversation=conversation, text=command.text
        )

    @transaction.atomic
    def act(self, conversation: Conversation, command: Command) -> None:
        if command.type == "stop":
            services.require_own(self.actor, conversation)
            services.stop(actor=self.actor, conversation=conversation, task_id=command.id)
        elif command.type == "regenerate":
            self._choose(conversation, command)
            services.regenerate(
                actor=self.actor, bot=self.bot, conversation=conversation, task_id=command.id
            )
        elif command.type == "decide":
            approvals.decide(
                actor=self.actor,
                approval=get_object_or_404(approvals.visible_approvals(self.actor), pk=command.id),
                approve=command.approve,
                for_conversation=command.for_conversation,
                note=command.text,
            )
        else:
            super().act(conversation, command)

    def _choose(self, conversation: Conversation, command: Command) -> None:
        """A message says which model the page showed when it was sent."""
        if command.model is not None and (any(command.model.values()) or conversation.model):
            data = {key: command.model.get(key, "") for key in ("provider", "model")}
            services.change(actor=self.actor, conversation=conversation, data=data)
