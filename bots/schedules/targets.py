"""What a schedule can start. Higher apps add to `targets`, and call `firing.settle` at the end."""

from collections.abc import Iterable
from typing import Protocol
from uuid import UUID

from bots.history.models import Approval, Task
from bots.runtime import tasks
from bots.schedules.models import Schedule
from bots.schedules.senders import Sender
from monstrum.core.actor import Actor
from monstrum.core.registry import Registry

OVERTAKEN = "Nobody approved it before the schedule fired again."


class Target(Protocol):
    job: str  # The `core.work` job that runs what `start` stored.
    page: str  # The name of the URL that shows it.

    def names(self, actor: Actor) -> Iterable[str]:
        """What this actor may choose."""

    def start(self, schedule: Schedule, sender: Sender, actor: Actor) -> UUID:
        """Store the work without waking anyone. May raise `Refused` or `Invalid`."""

    def give_way(self, started: UUID, actor: Actor) -> bool:
        """Cancel earlier work if it waits for an approval. Says whether it is out of the way."""


targets = Registry[Target]()


def awaits_approval(task_ids: Iterable[UUID]) -> bool:
    """Whether one of these tasks, or one that they delegated, waits for a person."""
    while task_ids := [*task_ids]:
        if Approval.objects.filter(task__in=task_ids, status=Approval.Status.PENDING).exists():
            return True
        children = Task.objects.filter(parent__in=task_ids, finished_at=None)
        task_ids = children.values_list("pk", flat=True)
    return False


class TaskTarget:
    job = "task"
    page = "task"

    def names(self, actor: Actor) -> Iterable[str]:
        return ()

    def start(self, schedule: Schedule, sender: Sender, actor: Actor) -> UUID:
        return sender.submit(
            actor, schedule.bot, schedule.instruction, source="schedule", launch="caller"
        ).pk

    def give_way(self, started: UUID, actor: Actor) -> bool:
        task = Task.objects.filter(pk=started, finished_at=None).first()
        return not task or (awaits_approval([started]) and tasks.abort(actor, task, OVERTAKEN))
