"""The sign that the bot is working: typing, or a reaction on the message."""

from uuid import UUID

from bots.history.models import Task
from bots.runtime import claiming, runner
from gateways import threads
from gateways.channels import Channel
from monstrum.core.db import db

_showing: set[UUID] = set()


async def show(channel: Channel, first: Task) -> None:
    """Follow a conversation until it has nothing more to run. One sign serves its whole queue."""
    conversation = first.conversation_id
    if not channel.shows_progress or conversation in _showing:
        return
    _showing.add(conversation)
    try:
        task: Task | None = first
        while task:
            async with channel.working(threads.place_of(task)):
                await runner.wait(task)
            task = await db(_next, conversation)
    finally:
        _showing.discard(conversation)


def _next(conversation: UUID) -> Task | None:
    following = claiming.next_in_line(conversation)
    return Task.objects.filter(pk=following, source=threads.SOURCE).first() if following else None
