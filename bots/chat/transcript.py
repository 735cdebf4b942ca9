"""Reads a conversation in pages, newest first."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from bots.chat import pieces
from bots.history.models import Conversation, Message, Task

PAGE_TURNS = 20


@dataclass
class Page:
    turns: list[Task | Message]  # Oldest first. A message is one that no task wrote: an opener.
    answers: dict[UUID, list[Message]]  # By task.
    earlier: UUID | None  # Where the page before this one ends, if there is one.


def shown_tasks(conversation: Conversation) -> QuerySet[Task]:
    return Task.objects.filter(conversation=conversation, superseded=False, internal=False)


def notes(conversation: Conversation) -> QuerySet[Message]:
    return Message.objects.filter(conversation=conversation, task=None).exclude(role="tool")


def page(conversation: Conversation, before: UUID | None = None) -> Page:
    found: list[Task | Message] = []
    for rows in (shown_tasks(conversation), notes(conversation)):
        found += (rows.filter(pk__lt=before) if before else rows).order_by("-id")[: PAGE_TURNS + 1]
    turns = sorted(found, key=lambda turn: turn.pk)[-PAGE_TURNS:]
    answers: dict[UUID, list[Message]] = defaultdict(list)
    tasks = [turn for turn in turns if isinstance(turn, Task)]
    for row in Message.objects.filter(task__in=tasks).exclude(role="user"):
        assert row.task_id
        answers[row.task_id].append(row)
    return Page(turns, answers, turns[0].pk if len(found) > PAGE_TURNS else None)


def snapshot(conversation: Conversation, *, details: bool) -> list[list[pieces.Piece]]:
    """Every finished turn, oldest first."""
    return [*_backwards(conversation, details)][::-1]


def _backwards(conversation: Conversation, details: bool) -> Iterator[list[pieces.Piece]]:
    before = None
    while True:
        found = page(conversation, before)
        for turn in reversed(found.turns):
            if isinstance(turn, Message):
                yield [pieces.said(turn)]
            elif turn.started_at and turn.finished_at:  # Not one that was withdrawn.
                answer = pieces.answer(turn, found.answers[turn.pk], details=details, live=False)
                yield [pieces.question(turn), *answer]
        if not (before := found.earlier):
            return
