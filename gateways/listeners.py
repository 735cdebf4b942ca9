"""What happens elsewhere and is told in a chat. Each writes the outbox in that same transaction."""

import json
import re

from bots.history.models import Approval, Task
from bots.runtime.tasks import REPLACED
from gateways import outbox, threads
from gateways.channels.formatting import literal
from gateways.channels.messages import Place
from gateways.commands import approval_code, spelled
from gateways.models import Chat, Gateway, Outbound
from monstrum.core.console import public_url
from monstrum.inbox.models import Notice

ARGUMENT_CHARACTERS = 6000
Kind = Outbound.Kind


def task_finished(task: Task) -> None:
    """A task that a newer message replaced needs no reply of its own."""
    if task.source != threads.SOURCE or task.error == REPLACED:
        return
    if gateway := _gateway_of(task):
        place, key = threads.place_of(task), f"task:{task.pk}"
        outbox.queue(gateway, key, place, _reply(task), Kind.REPLY, task=task.pk)


def approval_requested(approval: Approval) -> None:
    task, asked = approval.task, None
    if gateway := _gateway_of(task):
        place = threads.place_of(task)
        if task.audience == "everyone":
            text = "A person has to approve the next step. I will go on once they have."
            outbox.queue(gateway, f"held:{approval.pk}", place, text, task=task.pk)
        else:
            asked = (gateway.pk, place.chat)
            _ask(gateway, place, approval)
    chosen = Chat.objects.filter(
        approvals=True,
        gateway__workspace=task.workspace_id,
        gateway__bot=task.bot_id or 0,
        gateway__enabled=True,
    )
    for chat in chosen.select_related("gateway"):
        if (chat.gateway_id, chat.external_id) != asked:
            _ask(chat.gateway, Place(chat.external_id), approval)


def approval_closed(approval: Approval) -> None:
    outcome = approval.status
    if outcome != Approval.Status.EXPIRED:
        outcome = f"{outcome} by {literal(approval.decided_by)}"
    text = f"Request {approval_code(approval)} for {literal(approval.operation)}: {outcome}."
    for prompt in Outbound.objects.filter(approval=approval.pk).select_related("gateway"):
        place = Place(prompt.line, prompt.thread)
        outbox.queue(prompt.gateway, f"closed:{prompt.pk}", place, text, task=approval.task_id)


def notice_added(notice: Notice) -> None:
    """A bot's budget concerns that bot's chats; the workspace's concerns them all."""
    if notice.kind != "budget" or notice.user_id:
        return
    chosen = Chat.objects.filter(
        budget_warnings=True, gateway__workspace=notice.workspace_id, gateway__enabled=True
    )
    if notice.bot_id:
        chosen = chosen.filter(gateway__bot=notice.bot_id)
    text = f"**{literal(notice.title)}**\n\n{notice.text}"
    for chat in chosen.select_related("gateway"):
        outbox.queue(chat.gateway, f"notice:{notice.pk}:{chat.pk}", Place(chat.external_id), text)


def _gateway_of(task: Task) -> Gateway | None:
    facts = task.origin.get("gateway")
    return facts and Gateway.objects.filter(pk=facts["id"], workspace=task.workspace_id).first()


def _reply(task: Task) -> str:
    failed = task.status != Task.Status.COMPLETED
    if failed and task.audience == "everyone":
        cancelled = task.status == Task.Status.CANCELLED
        return (
            "Stopped." if cancelled else "Sorry, I could not answer that. Please try again later."
        )
    if task.stopped_at_limit and task.output:
        return task.output
    said = ["" if failed else task.output, literal(task.error)]
    return "\n\n".join(filter(str.strip, said)) or "Done."


def _ask(gateway: Gateway, place: Place, approval: Approval) -> None:
    """Nobody approves here what they cannot read here."""
    code, page = approval_code(approval), f"<{public_url('approval', approval.pk)}>"
    call = f"**{literal(approval.operation)}** on **{literal(approval.resource)}**"
    head = (
        f"{literal(approval.task.bot_name)} asks to run {call} for "
        f"{literal(approval.task.requester)}. {literal(approval.reason)}"
    )
    key, arguments = f"approval:{approval.pk}:{place.chat}", _visible(approval.arguments)
    if len(arguments) > ARGUMENT_CHARACTERS:
        text = f"{head}\n\nIts arguments are too long for a chat. Decide at {page}."
        return outbox.queue(gateway, key, place, text, task=approval.task_id)
    how = f"Decide at {page}."
    if gateway.kind.has_people:
        answers = [spelled(gateway, f"{verb} {code}") for verb in ("approve", "deny")]
        how = f"Answer {answers[0]} or {answers[1]}, or decide at {page}."
    return outbox.queue(
        gateway,
        key,
        place,
        f"{head}\n\n```json\n{arguments}\n```\n\n{how}",
        Kind.APPROVAL,
        task=approval.task_id,
        approval=approval.pk,
        buttons=[["Approve", f"/approve {code}"], ["Deny", f"/deny {code}"]],
    )


def _visible(arguments: object) -> str:
    """JSON in which characters that hide or reorder text are escaped."""
    return re.sub(
        r"[^\n -~]",
        lambda match: match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1],
        json.dumps(arguments, indent=2, ensure_ascii=False),
    )
