"""Forgets old content. The audit entries stay, without their payloads, so the chain holds."""

import asyncio
from datetime import timedelta

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from bots.history.models import Conversation, Task
from bots.spend.models import Meter
from monstrum.audit.erasing import erase
from monstrum.audit.models import Entry
from monstrum.core import limits
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.inbox.models import Notice
from monstrum.workspaces.models import Workspace
from workflows.models import Run

_BATCH = 200
_EVERY_SECONDS = 6 * 3600


def prune(days: int) -> tuple[int, int]:
    """Returns how many conversations were deleted, and how many payloads erased."""
    cutoff = timezone.now() - timedelta(days=days)
    alive = Task.objects.exclude(finished_at__lt=cutoff).values("conversation")
    old = Conversation.objects.filter(last_active_at__lt=cutoff).exclude(pk__in=alive)
    deleted = 0
    while batch := list(old.values_list("pk", flat=True)[:_BATCH]):
        with transaction.atomic():
            tasks = Task.objects.filter(conversation__in=batch).values_list("pk", flat=True)
            Meter.objects.filter(key__in=[f"task:{key}" for key in tasks]).delete()
            old.filter(pk__in=batch).delete()
        deleted += len(batch)
    runs = Run.objects.filter(finished_at__lt=cutoff)
    while batch := list(runs.values_list("pk", flat=True)[:_BATCH]):
        with transaction.atomic():  # Locked, so that a run that is being retried keeps its steps.
            still_old = list(
                runs.filter(pk__in=batch).select_for_update().values_list("pk", flat=True)
            )
            Run.objects.filter(pk__in=still_old).only("pk").delete()
    Notice.objects.filter(created_at__lt=cutoff).delete()
    # A conversation that goes on keeps its timelines.
    entries = Entry.objects.filter(at__lt=cutoff).exclude(task_id__in=Task.objects.values("pk"))
    erased = sum(
        erase(actor=Actor.system(key), entries=entries, reason=f"Retention of {days} days")
        for key in Workspace.objects.values_list("pk", flat=True)
    )
    return deleted, erased


async def prune_regularly() -> None:
    def work() -> None:
        try:
            prune(settings.RETENTION_DAYS)
        finally:
            connection.close()

    while True:
        if await db(limits.allow, "retention", 1, _EVERY_SECONDS):  # One process does it.
            await asyncio.to_thread(work)  # It is too long for the threads that runs share.
        await asyncio.sleep(600)
