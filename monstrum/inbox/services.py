"""The in-app inbox."""

from collections.abc import Callable
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, Q

from monstrum.core.actor import Actor, permissions
from monstrum.core.registry import Registry
from monstrum.core.text import storable
from monstrum.inbox.models import Notice

# Called with each new notice, inside its transaction.
listeners = Registry[Callable[[Notice], object]]()


@transaction.atomic
def notify(
    workspace_id: int,
    kind: str,
    title: str,
    text: str = "",
    *,
    user_id: int | None = None,
    permission: str = "bots.manage",
    bot_id: int | None = None,
    url: str = "",
    key: str = "",
) -> bool:
    """Tell one person, or else the holders of a permission. A `key` is told only once: this says if it was now."""
    values = {
        "user_id": user_id,
        "permission": "" if user_id else permission,
        "kind": kind,
        "bot_id": bot_id,
        "title": storable(title)[:300],
        "text": storable(text),
        "url": url,
    }
    if key:
        notice, new = Notice.objects.get_or_create(values, workspace_id=workspace_id, key=key)
    else:
        notice, new = Notice.objects.create(workspace_id=workspace_id, **values), True
    for listener in listeners.values() if new else ():
        listener(notice)
    return new


def visible_notices(actor: Actor) -> Any:
    """The actor's notices, each with `read`."""
    mine = Q(user=actor.user_id or 0) | Q(permission__in=[*filter(actor.can, permissions)])
    marks = Notice.read_by.through.objects.filter(notice=OuterRef("pk"), user=actor.user_id or 0)
    return Notice.objects.filter(mine, workspace=actor.workspace_id).annotate(read=Exists(marks))


def unread_count(actor: Actor) -> int:
    return visible_notices(actor).filter(read=False).count()


def mark_all_read(actor: Actor) -> None:
    mark = Notice.read_by.through
    unread = visible_notices(actor).filter(read=False).values_list("pk", flat=True)
    marks = [mark(notice_id=pk, user_id=actor.user_id) for pk in unread]
    mark.objects.bulk_create(marks, ignore_conflicts=True)
