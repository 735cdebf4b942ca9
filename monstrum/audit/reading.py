"""What of the log an actor may read, and how it is filtered."""

from collections.abc import Callable
from typing import Any

from django.db.models import BooleanField, Case, Exists, F, OuterRef, Q, QuerySet, Value, When
from django.db.models.expressions import Combinable
from django_filters import CharFilter, DateFilter, FilterSet, UUIDFilter

from monstrum.audit.models import Entry
from monstrum.core.actor import Actor
from monstrum.core.registry import Registry

# Entries about these say what people wrote, although they belong to no task.
_PERSONAL = ("conversation", "memory", "share", "workflow_run")
_ABOUT_PEOPLE = Q(*(Q(action__startswith=f"{noun}.") for noun in _PERSONAL), _connector=Q.OR)

# What entries name by id: under "task" and "bot", the ones that an actor may see.
subjects = Registry[Callable[[Actor], QuerySet[Any]]]()


def visible_entries(actor: Actor) -> QuerySet[Entry]:
    """Each has `readable`, and `shown_target` and `shown_payload`, which are empty if it is not."""
    actor.require("audit.view")
    rows = Entry.objects.filter(workspace_id=actor.workspace_id).defer("payload")
    readable: Combinable = Value(True)
    target: Combinable = F("target")
    if not actor.can("history.view_all"):
        own_task = Exists(subjects["task"](actor).filter(pk=OuterRef("task_id")))
        impersonal = Q(task_id=None) & ~_ABOUT_PEOPLE
        readable = Case(When(impersonal, then=True), default=own_task, output_field=BooleanField())
        target = Case(When(_ABOUT_PEOPLE & Q(readable=False), then=Value("")), default="target")
    payload = Case(When(readable=True, then="payload"), default=None)
    return rows.annotate(readable=readable).annotate(shown_target=target, shown_payload=payload)


class EntryFilter(FilterSet):
    search = CharFilter(method="by_words", help_text="Words of the actor, action or target.")
    action = CharFilter(method="by_action", help_text='Such as "tool.denied", or "tool" for all.')
    actor = CharFilter("actor", "iexact")
    bot = CharFilter(method="by_bot", help_text="The bot's slug.")
    task = UUIDFilter("task_id")
    since = DateFilter("at", "date__gte", help_text="The first UTC day.")
    until = DateFilter("at", "date__lte", help_text="The last UTC day.")

    class Meta:
        model = Entry
        fields = ["via"]

    def by_words(self, rows: QuerySet[Entry], name: str, text: str) -> QuerySet[Entry]:
        for word in text.split()[:10]:
            rows = rows.filter(
                Q(actor__icontains=word)
                | Q(action__icontains=word)
                | Q(shown_target__icontains=word)
            )
        return rows

    def by_action(self, rows: QuerySet[Entry], name: str, text: str) -> QuerySet[Entry]:
        return rows.filter(Q(action=text.lower()) | Q(action__startswith=f"{text.lower()}."))

    def by_bot(self, rows: QuerySet[Entry], name: str, slug: str) -> QuerySet[Entry]:
        bots = subjects["bot"](self.request.actor).filter(slug=slug)
        return rows.filter(bot_id__in=bots.values("pk"))
