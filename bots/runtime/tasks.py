"""The one way to start a run, and the ways to act on one from outside it."""

import json
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID

import msgspec
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import CharField, Q, UUIDField, Window
from django.db.models.functions import RowNumber
from django.http import Http404
from django.utils import timezone

from bots.access import can_use
from bots.history.models import Conversation, Message, Task
from bots.models import Bot
from bots.registries import commands
from bots.runtime import approvals, capacity, conversations, endings, executing, hooks, toolcalls
from bots.spend.caps import require_room
from bots.tools import Arguments, Output
from monstrum.audit import log as audit
from monstrum.core import leases, live, prepared, work
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from monstrum.core.prepared import Param, Select
from monstrum.core.text import storable, storable_json
from monstrum.providers.adapters.base import tool_call
from monstrum.providers.messages import Part
from monstrum.workspaces.access import limits_of

MAX_MESSAGE_CHARACTERS = 200_000
REPLACED = "A newer message replaced this request."
_HEAD_START = timedelta(seconds=2)  # For the process that accepted a task to claim it.

_waiting = Select(
    lambda: Task.objects.filter(
        conversation=Param("conversation", UUIDField()),
        requester=Param("requester", CharField()),
        status=Task.Status.WAITING,
    ).order_by()
)


def submit(
    *,
    actor: Actor,
    bot: Bot,
    instruction: str,
    source: str,
    conversation: Conversation | None = None,
    attachments: Sequence[Part] = (),
    stranger: bool = False,
    tainted: bool = False,
    origin: dict[str, Any] | None = None,
    parent: Task | None = None,
    call: tuple[str, Arguments] | None = None,
    bare: bool = False,
    internal: bool = False,
    launch: Literal["here", "worker", "caller"] = "worker",
) -> Task:
    """Store a task, and start it once the transaction commits.

    Without a `conversation` it is a standalone task. A `stranger` is anyone who is not a member:
    the caller has decided to serve them, and they get only what is granted to `everyone`.
    With `call`, a tool's name and arguments, the task is that one call and no model is asked. So
    is a message that a registered command recognises. A `bare` task is one model call with no
    tools, whose whole system prompt is its conversation's `instructions`.
    `launch` says who runs it: this process, a worker, or the caller, through `runner.run`.
    """
    if bot.workspace_id not in (actor.workspace_id, None) or not (stranger or can_use(actor, bot)):
        raise Http404
    if conversation and (conversation.bot_id, conversation.workspace_id) != (
        bot.pk,
        actor.workspace_id,
    ):
        raise Http404
    if bot.status != Bot.Status.RUNNING:
        raise Refused(f"{bot} is {bot.status}, so it takes no tasks. Resume it first.")
    require_room(actor.workspace_id, bot)
    if not parent:
        capacity.require_room(bot.pk, can_queue=launch != "caller")
    if not (instruction.strip() or attachments):
        raise Invalid({"instruction": "Write a message first."})
    if len(instruction) > MAX_MESSAGE_CHARACTERS:
        raise Invalid(
            {"instruction": f"A message can have {MAX_MESSAGE_CHARACTERS:,} characters at most."}
        )

    tainted = tainted or stranger or bool(attachments)
    if not (call or bare or parent) and instruction.lstrip().startswith("/"):
        recognised = (command(actor, bot, instruction.strip()) for command in commands.values())
        call = next(filter(None, recognised), None)
    if call:
        attachments = [*attachments, tool_call("", call[0], json.dumps(call[1]))]

    with transaction.atomic(savepoint=False):
        title = conversations.title_from(instruction)
        if conversation is None:
            conversation = conversations.start(
                actor=actor, bot=bot, source=source, kind="task", title=title
            )
        elif conversation.kind != Conversation.Kind.TASK:
            _continue(actor, conversation, title)
        task = Task(
            workspace_id=actor.workspace_id,
            bot=bot,
            bot_name=bot.name,
            conversation=conversation,
            parent=parent,
            user_id=actor.user_id,
            requester=storable(actor.name)[:200],
            source=source,
            audience="everyone" if stranger else "members",
            origin=storable_json({**(origin or {}), **limits_of(actor)}),
            instruction=storable(instruction),
            attachments=storable_json(msgspec.to_builtins(list(attachments))),
            tainted=tainted,
            mode=Task.Mode.TOOL if call else Task.Mode.BARE if bare else Task.Mode.AGENT,
            internal=internal,
        )
        prepared.insert(task)
        payload = {"source": source, "instruction": task.instruction, "audience": task.audience}
        audit.record(actor, "task.created", bot, payload, bot_id=bot.pk, task_id=task.pk)
        hooks.announce(task)
        if launch == "worker":
            work.wake("task", task.pk)
        elif launch == "here":
            transaction.on_commit(lambda: work.start("task", str(task.pk)))
    return task


def _continue(actor: Actor, conversation: Conversation, title: str) -> None:
    # The requester has moved on, so what waited for them is over.
    for task in _waiting(conversation=conversation.pk, requester=storable(actor.name)[:200]):
        abort(actor, task, REPLACED)
    # This also locks the conversation, so that its tasks get their ids in the order of arrival.
    values = {"last_active_at": timezone.now(), "ended_at": None}
    if not conversation.title:
        values["title"] = conversation.title = title  # type: ignore[assignment]
    prepared.update(Conversation, {"id": conversation.pk}, values)


def cancel(*, actor: Actor, task: Task) -> Task:
    if not (actor.can("bots.manage") or (actor.user_id and actor.user_id == task.user_id)):
        raise PermissionDenied("Only whoever started a task, or a bot manager, can cancel it.")
    if not abort(actor, task, f"Cancelled by {actor.name}."):
        raise Refused(f"The task is already {task.status}.")
    return task


@transaction.atomic
def abort(actor: Actor, task: Task, reason: str) -> bool:
    """Cancel a task and what it delegated, wherever they run. The caller has checked the right."""
    _lock_upwards(task)
    ended = Task.objects.filter(pk=task.pk, finished_at=None).update(
        status=Task.Status.CANCELLED, error=reason, finished_at=timezone.now(), lease_until=None
    )
    task.refresh_from_db()
    if ended:
        approvals.expire(task.approvals.all())
        audit.record(
            actor, "task.cancelled", "", {"error": reason}, bot_id=task.bot_id, task_id=task.pk
        )
        for child in task.children.filter(finished_at=None):
            abort(actor, child, reason)
        endings.after_finish(task)
        hooks.announce(task)
        live.publish(hooks.RUNS_TOPIC, {"type": "stop", "task": str(task.pk)})
    return bool(ended)


def _lock_upwards(task: Task) -> None:
    """A run locks its own task before those above it. The opposite order could deadlock."""
    for child in task.children.filter(finished_at=None):
        _lock_upwards(child)
    prepared.update(Task, {"id": task.pk}, add={"attempt": 0})


def retry(*, actor: Actor, task: Task) -> Task:
    """Run the instruction of a failed or cancelled task again, as a new task of this actor's."""
    if task.status not in (Task.Status.FAILED, Task.Status.CANCELLED):
        raise Refused(f"The task is {task.status}. Only a failed or cancelled one can be retried.")
    if task.bot is None:
        raise Refused("Its bot has been deleted.")
    if task.parent_id:
        raise Refused("This task was delegated. Retry the task that delegated it.")
    if task.mode != Task.Mode.AGENT or task.source == "workflow":
        raise Refused("This task was one step of something else. Start that again instead.")
    if not can_use(actor, task.bot):
        raise Http404
    if not (actor.can("bots.manage") or actor.user_id == task.user_id):
        raise PermissionDenied("Only whoever started a task, or a bot manager, can retry it.")
    first = task.messages.filter(role="user").first()
    own_chat = task.source == "chat" and task.user_id == actor.user_id
    # A schedule that a bot made while it worked for another stays inside that delegate scope.
    limits = {key: value for key, value in task.origin.items() if key == "delegation"}
    return submit(
        actor=actor,
        bot=task.bot,
        instruction=task.instruction,
        source="chat" if own_chat else "retry",
        conversation=task.conversation if own_chat else None,
        attachments=first.neutral.parts[1:]
        if first
        else msgspec.convert(task.attachments, list[Part]),
        stranger=task.audience == "everyone",
        tainted=task.tainted,
        origin=task.origin if own_chat else limits,
    )


@transaction.atomic
def deliver(call_id: UUID, output: Output) -> None:
    """Give a suspended call its result, and let its task go on. A second delivery is ignored."""
    if not (task := Task.objects.filter(messages=call_id, finished_at=None).first()):
        return
    approvals.resume(task)
    open_states = (Message.State.STARTED, Message.State.WAITING)
    if row := Message.objects.filter(pk=call_id, state__in=open_states).first():
        output = executing.clean(output, output.tainted is not False)
        if output.tainted:
            Conversation.objects.filter(pk=task.conversation_id).update(tainted=True)
        payload = toolcalls.finish_row(row, output, tainted=output.tainted)
        actor = Actor(task.workspace_id, task.bot_name, "bot", task.user_id)
        name = toolcalls.result_of(row).name
        audit.record(actor, "tool.result", name, payload, bot_id=task.bot_id, task_id=task.pk)


def due() -> list[UUID]:
    """Tasks that nobody has picked up, or whose process is gone."""
    runnable = Q(status=Task.Status.RUNNING) | Q(
        status=Task.Status.PENDING, created_at__lt=timezone.now() - _HEAD_START
    )
    rows = Task.objects.filter(runnable, leases.free(), finished_at=None)
    place = Window(
        RowNumber(), partition_by="bot", order_by="id"
    )  # One bot's backlog hides nobody.
    first = rows.annotate(place=place).filter(place__lte=200).order_by("place", "id")
    return list(first.values_list("pk", flat=True)[:1000])
