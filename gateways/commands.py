"""What a chat can tell the gateway itself. None of it waits behind a running task."""

import re
from collections.abc import Callable
from typing import NamedTuple

from django.core.exceptions import PermissionDenied

from bots.history.models import Approval, Task
from bots.runtime import approvals, tasks
from gateways import senders, threads
from gateways.channels.formatting import literal
from gateways.channels.messages import Incoming
from gateways.models import Gateway, Outbound, Sender
from gateways.senders import Speaker
from monstrum.core.console import public_url
from monstrum.core.errors import Refused, describe

_COMMAND = re.compile(r"(/?)(help|new|stop|link|approve|deny)(?:\s+(\S+))?", re.I | re.A)
_APPROVAL_CODE = re.compile("[0-9a-f]{8}")


class Command(NamedTuple):
    name: str = ""
    argument: str = ""
    certain: bool = False  # False for a word that may as well be meant for the model.


def approval_code(approval: Approval) -> str:
    return approval.pk.hex[-8:]


def spelled(gateway: Gateway, command: str) -> str:
    return f"`{'' if gateway.kind.keeps_slashes else '/'}{command}`"


def parse(gateway: Gateway, message: Incoming) -> Command:
    if not (message.text or message.files):
        return Command("help")  # Nothing but a mention.
    forwarded = message.tainted and gateway.kind.has_people
    if forwarded or not (match := _COMMAND.fullmatch(message.text.strip())):
        return Command()
    slash, name, argument = match[1], match[2].lower(), (match[3] or "").lower()
    deciding = name in ("approve", "deny")
    if slash:
        return Command(name, argument, certain=True)
    understood = not argument or (deciding and _APPROVAL_CODE.fullmatch(argument))
    if understood and (gateway.kind.keeps_slashes or message.addressed):
        return Command(name, argument, certain=bool(argument))
    return Command()


def obey(gateway: Gateway, speaker: Speaker, message: Incoming) -> str | None:
    """What to answer, which may be nothing. None when the message is no command of ours."""
    command = parse(gateway, message)
    if command.name in ("approve", "deny"):
        return _decide(gateway, speaker, message, command)
    if message.button:
        return ""
    return _SIMPLE[command.name](gateway, speaker, message) if command.name else None


def introduction(sender: Sender, private: bool) -> str:
    how = f"enter it at {_link_page()}" if private else "write to me directly"
    return (
        f"I do not know you yet. Your pairing code is `{senders.issue_code(sender, private)}`. "
        f"Give it to an administrator or, if you have an account, {how}."
    )


def _link_page() -> str:
    return f"<{public_url('link')}>"


def _help(gateway: Gateway, speaker: Speaker, message: Incoming) -> str:
    offered = {
        "new": "start a new conversation",
        "stop": "stop what I am doing",
        "approve CODE": "allow a call that waits for a person",
        "deny CODE": "refuse it",
        "link": "link this chat account to your Monstrum account",
        "help": "show this",
    }
    rows = [f"- {spelled(gateway, command)}: {meaning}" for command, meaning in offered.items()]
    head = f"I am **{literal(gateway.bot.name)}**. In a group, mention me or reply to me."
    return "\n".join([head, "", *rows])


def _new(gateway: Gateway, speaker: Speaker, message: Incoming) -> str:
    threads.leave(gateway, speaker, message)
    return "Your next message starts a new conversation."


def _link(gateway: Gateway, speaker: Speaker, message: Incoming) -> str:
    if not gateway.kind.has_people:
        return "This channel has no accounts to link."
    if speaker.sender.user_id:
        return f"You are linked already. You can undo that at {_link_page()}."
    if not message.private:
        return f"Send me {spelled(gateway, 'link')} in a direct chat, where only you see the code."
    return f"Sign in at {_link_page()} and enter `{senders.issue_code(speaker.sender)}`."


def _stop(gateway: Gateway, speaker: Speaker, message: Incoming) -> str:
    """Stop one's own tasks in this thread, or failing that in this chat. A manager stops anyone's."""
    unfinished = Task.objects.filter(bot=gateway.bot_id, source=threads.SOURCE, finished_at=None)
    in_chat = [
        (task, facts)
        for task in unfinished.order_by("-id")  # Newest first, so that none of them starts.
        if ((facts := task.origin["gateway"])["id"], facts["chat"]) == (gateway.pk, message.chat)
    ]
    here = [pair for pair in in_chat if pair[1].get("thread") == message.thread] or in_chat
    chosen = [task for task, facts in here if facts["sender"] == message.sender]
    if not chosen and speaker.actor.can("bots.manage"):
        chosen = [task for task, _ in here]
    for task in chosen:  # Each says so in its own reply.
        tasks.abort(speaker.actor, task, f"Stopped by {speaker.actor.name}.")
    return "" if chosen else "I am not working on anything of yours here."


def _decide(gateway: Gateway, speaker: Speaker, message: Incoming, command: Command) -> str | None:
    """Only a request that this chat has been shown can be decided in it."""
    prompts = gateway.outbox.filter(line=message.chat, kind=Outbound.Kind.APPROVAL)
    if not command.argument:
        prompts = prompts.filter(status=Outbound.Status.DELIVERED)
    shown = Approval.objects.filter(pk__in=prompts.values("approval")).select_related("task")
    if command.argument:
        found = [each for each in shown[:500] if approval_code(each) == command.argument]
    else:
        found = [*shown.filter(status=Approval.Status.PENDING)[:2]]
    if not found:
        return "No such request waits in this chat." if command.certain else None
    if len(found) > 1:
        return f"Several requests wait. Say which: {spelled(gateway, f'{command.name} CODE')}."
    if not speaker.actor.user_id:
        return f"Only a member can decide this. If you are one, send {spelled(gateway, 'link')}."
    if "approvals.decide" in senders.withheld(gateway):
        return "Whoever set up this gateway may not approve, so decide this in the console."
    try:
        approvals.decide(actor=speaker.actor, approval=found[0], approve=command.name == "approve")
    except PermissionDenied as refusal:
        return literal(str(refusal))
    except Refused as refusal:
        return literal(describe(refusal))
    return ""  # Every chat that was asked is told the outcome.


_SIMPLE: dict[str, Callable[[Gateway, Speaker, Incoming], str]] = {
    "help": _help,
    "new": _new,
    "link": _link,
    "stop": _stop,
}
