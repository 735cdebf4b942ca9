"""Runs a delegation. The answer always reaches the caller by one path: `on_finished`."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn
from uuid import UUID

from django.db import transaction
from django.http import Http404

from bots.history.models import Conversation, Task
from bots.runtime import runner, tasks
from bots.tools import Call, Output, RunContext, Suspend, ToolError
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.errors import Invalid, Refused, describe
from monstrum.workspaces.access import actor_behind
from resources.models import Resource
from resources.types import BoundCall
from resources.types.bot import chain


def first_sender(context: RunContext, name: str) -> Actor | None:
    """Whoever started the chain, with their rights as they are now. None if they have left.

    A sender who is no member reaches only the bots that are open to every member.
    """
    if context.user_id and context.audience == "members":
        return actor_behind(context.user_id, context.workspace_id, "bot", context.origin)
    return Actor(context.workspace_id, name, "bot", context.user_id, frozenset({"bots.view"}))


async def delegate(call: BoundCall, resource: Resource) -> NoReturn:
    await run_child(call, partial(_start_callee, call, resource), resource.timeout_seconds)


async def run_child(call: Call, start: Callable[[Task], Task], seconds: int) -> NoReturn:
    """Answer a call with a child task. `start` gets the parent, and is called once per call."""
    child = await db(_child_for, call, start)
    try:
        async with asyncio.timeout(seconds):
            await runner.run_and_wait(child)
    except TimeoutError:
        reason = f"It did not answer within {seconds} s, so it was cancelled."
        await db(tasks.abort, Actor.system(child.workspace_id), child, reason)
    # If the child has ended, its answer is delivered already and the caller goes straight on.
    raise Suspend


@transaction.atomic
def _child_for(call: Call, start: Callable[[Task], Task]) -> Task:
    # The lock keeps a cancellation from missing the child, and a second process from making two.
    parent = Task.objects.select_for_update(no_key=True).get(pk=str(call.context.task_id))
    if parent.finished_at:
        raise ToolError("The task has ended.")
    for child in parent.children.filter(source="bot"):
        if _call_of(child) == call.id:
            return child
    return start(parent)


def submit_child(context: RunContext, parent: Task, **task: Any) -> Task:
    """The child has its parent's audience and taint. `task` is the rest, for `tasks.submit`."""
    try:
        return tasks.submit(
            source="bot",
            stranger=context.audience != "members",
            tainted=context.tainted,
            parent=parent,
            launch="caller",
            **task,
        )
    except (Invalid, Refused) as error:
        raise ToolError(describe(error)) from None
    except Http404:
        raise ToolError(f"{task['bot']} is not open to whoever started this request.") from None


def _start_callee(call: BoundCall, resource: Resource, parent: Task) -> Task:
    context = call.context
    callee, sender = chain.callee_of(resource), first_sender(context, parent.requester)
    if callee is None or sender is None:
        raise ToolError(f"{resource} cannot be reached for this request any more.")
    link = {
        "bot": context.bot.pk,
        "name": context.bot.name,
        "binding": call.binding.pk,
        "callee": callee.pk,
        "task": str(parent.pk),
        "call": str(call.id),
        "kind": context.kind,
    }
    earlier = _earlier(parent, link) if call.arguments.get("follow_up") else None
    # Another bot is no subagent, and does not work in its caller's files.
    origin = {k: v for k, v in context.origin.items() if k not in ("subagent", "checkout")}
    return submit_child(
        context,
        parent,
        actor=sender,
        bot=callee,
        instruction=call.arguments["instruction"],
        conversation=earlier,
        origin={**origin, "delegation": [*chain.links_of(context.origin), link]},
    )


def _earlier(parent: Task, link: dict[str, Any]) -> Conversation | None:
    """The last exchange that this conversation had through this binding, for this same sender."""
    exchanges = Task.objects.filter(
        source="bot",
        bot=link["callee"],
        parent__conversation=parent.conversation_id,
        parent__requester=parent.requester,
        user=parent.user_id,
        audience=parent.audience,
        conversation__deleted_at=None,
    )
    for task in exchanges.select_related("conversation").order_by("-id")[:20]:
        if chain.links_of(task.origin)[-1]["binding"] == link["binding"]:
            if not task.finished_at:
                raise ToolError("It is still working on the last request. Wait for that answer.")
            return task.conversation
    return None


def _call_of(task: Task) -> UUID | None:
    """The call that this task answers."""
    links = [task.origin["subagent"]] if "subagent" in task.origin else chain.links_of(task.origin)
    mine = task.source == "bot" and links and links[-1]["task"] == str(task.parent_id)
    return UUID(links[-1]["call"]) if mine else None


def on_finished(task: Task) -> None:
    if task.status == Task.Status.FAILED:  # As at its timeout: nobody would read their answers.
        for child in task.children.filter(source="bot", finished_at=None):
            tasks.abort(
                Actor.system(task.workspace_id), child, "The task that delegated it failed."
            )
    if call_id := _call_of(task):
        done = task.status == Task.Status.COMPLETED
        found = task.output.removeprefix(task.error).strip()
        text = task.output if done else f"{task.bot_name} did not finish. {task.error}\n\n{found}"
        tainted = Conversation.objects.filter(pk=task.conversation_id, tainted=True).exists()
        details = {"task": str(task.pk), "bot": task.bot_name}
        tasks.deliver(call_id, Output(text.strip(), not done, tainted, details))
