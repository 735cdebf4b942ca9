"""Where an entry belongs, and which of those places a run may read and write.

A place is a scope and a key:

    global     ""
    person     user/<id>, sender/<gateway id>/<sender>, visitor/<id>
    channel    <gateway id> for all of its chats, <gateway id>/<chat>, web/<conversation id>
    task       the instruction
    resource, schedule, workflow    the id
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from django.apps import apps

from bots.history.models import Conversation, Task
from bots.runtime import guardian
from bots.tools import RunContext
from memory.models import Memory, shelf_for
from resources.grants import BindingGrant

Scope = Memory.Scope

MAX_KEY_CHARACTERS = 500
# Only the person who asked reads the answer. Any other source is taken to have other readers.
_ONE_TO_ONE = {"chat", "console", "api", "openai", "mcp", "retry"}


class Place(NamedTuple):
    scope: str
    key: str = ""

    @property
    def private(self) -> bool:
        """It holds what was said by one person or in one chat."""
        return self.scope == Scope.PERSON or (self.scope == Scope.CHANNEL and "/" in self.key)


@dataclass(frozen=True)
class Reach:
    """The places of one run."""

    workspace_id: int
    bot_id: int
    audience: str
    home: Place | None  # Where what it learns goes. Never the global scope.
    others: tuple[Place, ...] = ()

    @property
    def shelves(self) -> list[str]:
        audiences = sorted({Memory.Audience.EVERYONE.value, self.audience})
        places = dict.fromkeys(filter(None, [self.home, *self.others]))
        return [shelf(self.workspace_id, self.bot_id, p, a) for p in places for a in audiences]


def shelf(workspace_id: int, bot_id: int, place: Place, audience: str) -> str:
    return shelf_for(workspace_id, bot_id, place.scope, audience, place.key)


def of_user(user_id: int | None) -> Place:
    return Place(Scope.PERSON, f"user/{user_id}")


def task_key(instruction: str) -> str:
    """Tasks with the same instruction are the same task, run again."""
    text = " ".join(instruction.split()).casefold()
    if len(text) <= MAX_KEY_CHARACTERS:
        return text
    return f"{text[:100]}… {hashlib.sha256(text.encode()).hexdigest()[:24]}"


def bindings_of(context: RunContext) -> list[BindingGrant]:
    """Not by `Tool.resource`: built-in tools have labels such as "skills", and so may a resource."""
    offers = guardian.resolve(context).values()
    return [grant for offer in offers for grant in offer.grants if isinstance(grant, BindingGrant)]


def reach_of(context: RunContext) -> Reach:
    origin, others = context.origin, [Place(Scope.GLOBAL)]
    others += _automations(context)
    if gateway := origin.get("gateway"):
        others.append(Place(Scope.CHANNEL, str(gateway["id"])))
    if context.kind == Conversation.Kind.TASK:
        others.append(Place(Scope.TASK, task_key(context.instruction)))
    used = {grant.resource.pk for grant in bindings_of(context)}
    others += [Place(Scope.RESOURCE, str(pk)) for pk in sorted(used)]
    home = home_of(context)
    return Reach(context.workspace_id, context.bot.pk, context.audience, home, tuple(others))


def home_of(context: RunContext) -> Place | None:
    """The narrowest place that all readers of the run's answer share."""
    for place in _automations(context):
        return None if place.scope == Scope.WORKFLOW and _called_from_a_chat(context) else place
    home = _chat_of(context)
    return home if home and len(home.key) <= MAX_KEY_CHARACTERS else None


def _automations(context: RunContext) -> Iterable[Place]:
    scopes = (Scope.WORKFLOW, Scope.SCHEDULE)
    return [Place(s, str(context.origin[s]["id"])) for s in scopes if context.origin.get(s)]


def _called_from_a_chat(context: RunContext) -> bool:
    """Such a run's input comes from some conversation, which the workflow's other users are not in."""
    runs = apps.get_model("workflows.Run").objects.filter(pk=context.origin["workflow"]["run"])
    return runs.filter(trigger__in=["bot", "command"]).exists()


def _chat_of(context: RunContext) -> Place | None:
    source, kind, conversation_id = context.source, context.kind, context.conversation_id
    if source == "bot":  # The answer goes to whoever reads the outermost caller's.
        if not (root := _root(context)):
            return None
        source, kind, conversation_id = root.source, root.conversation.kind, root.conversation_id
    member = context.user_id if context.audience == "members" else None
    if gateway := context.origin.get("gateway"):
        if kind == Conversation.Kind.GROUP or not gateway.get("private"):
            return Place(Scope.CHANNEL, f"{gateway['id']}/{gateway['chat']}")
        if member:
            return of_user(member)
        sender = gateway.get("sender")
        return Place(Scope.PERSON, f"sender/{gateway['id']}/{sender}") if sender else None
    if visitor := context.origin.get("embed", {}).get("visitor"):
        return Place(Scope.PERSON, f"visitor/{visitor}")
    joined = Conversation.participants.through.objects.filter(conversation=conversation_id)
    if kind == Conversation.Kind.GROUP or (kind == Conversation.Kind.SESSION and joined.exists()):
        return Place(Scope.CHANNEL, f"web/{conversation_id}")
    if member and source in _ONE_TO_ONE:
        return of_user(member)
    if context.user_id is None and context.source != "bot" and kind == Conversation.Kind.TASK:
        return Place(Scope.TASK, task_key(context.instruction))
    return None


def _root(context: RunContext) -> Task | None:
    tasks = Task.objects.select_related("conversation")
    task = tasks.filter(pk=context.task_id).first() if context.task_id else None
    while task and task.source == "bot":
        task = tasks.filter(pk=task.parent_id).first() if task.parent_id else None
    return task
