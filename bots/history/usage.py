"""The figures of the status panel and the dashboard. They read the daily roll-up, not the log."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Q, QuerySet, Sum
from django.utils import timezone

from bots.access import visible_bots
from bots.history.models import DailyUsage
from bots.models import Bot
from bots.spend import caps
from monstrum.core.actor import Actor
from monstrum.providers import choice
from monstrum.providers.messages import ModelError

COUNTERS = ("cost", "tokens", "model_calls", "tool_calls", "denials")


@dataclass(frozen=True)
class Figures:
    cost: int = 0  # Nanodollars.
    tokens: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    denials: int = 0

    @property
    def pass_rate(self) -> float | None:
        """The percentage of checked calls that were allowed. It is 100 only with no denial."""
        checked = self.tool_calls + self.denials
        return self.tool_calls * 1000 // checked / 10 if checked else None


@dataclass(frozen=True)
class Status:
    status: str
    model: str | None
    month: Figures
    daily_average: int
    total_tokens: int
    budget: int | None
    budget_spent: int  # Unlike `month.cost`, this counts the work that the bot delegated.

    @property
    def budget_percent(self) -> int:
        return min(self.budget_spent * 100 // self.budget, 100) if self.budget else 100


@dataclass(frozen=True)
class Share:
    """One bot's part of a period."""

    name: str
    slug: str | None
    total: Figures
    days: dict[date, Figures]


@dataclass(frozen=True)
class Period:
    total: Figures
    days: dict[date, Figures]  # Every day of the period, oldest first.
    bots: list[Share]  # The dearest first.


def status_of(actor: Actor, bot: Bot) -> Status:
    today = timezone.now().date()
    first = today.replace(day=1)
    sums = DailyUsage.objects.filter(workspace_id=actor.workspace_id, bot_id=bot.pk).aggregate(
        ever=Sum("tokens", default=0),
        **{f"month_{name}": Sum(name, filter=Q(day__gte=first), default=0) for name in COUNTERS},
    )
    month = Figures(*(int(sums[f"month_{name}"]) for name in COUNTERS))
    days = max((today - max(first, bot.created_at.date())).days + 1, 1)
    try:
        model = str(choice.choose(actor.workspace_id, bot.provider_id, bot.model))
    except ModelError:
        model = None
    cap = caps.of_bot(actor.workspace_id, bot)
    average, ever = month.cost // days, int(sums["ever"])
    return Status(bot.status, model, month, average, ever, cap.limit, caps.spent(cap))


def period(actor: Actor, length: int, *, detailed: int | None = None) -> Period:
    """The last `length` UTC days, for the bots that are open to the actor.

    With `detailed`, only that many of the dearest bots have their `days` filled in.
    """
    today = timezone.now().date()
    days = {today - timedelta(days=ago): Figures() for ago in reversed(range(length))}
    named = visible_bots(actor).values_list("pk", "name", "slug")
    known = {pk: (name, slug) for pk, name, slug in named}
    rows = DailyUsage.objects.filter(workspace_id=actor.workspace_id, day__range=(min(days), today))
    if not actor.can("bots.manage"):
        rows = rows.filter(bot_id__in=visible_bots(actor).values("pk"))
    days.update(_sums(rows, "day"))
    names, parts = {}, defaultdict(list)
    for pk, figures in _sums(rows, "bot_id"):
        names[pk] = known.get(pk) or ("Deleted bots" if pk else "Not for one bot", None)
        parts[names[pk]].append(figures)
    shares = [Share(name, slug, _total(own), {}) for (name, slug), own in parts.items()]
    shares.sort(key=lambda share: (-share.total.cost, -share.total.tokens, share.name))
    wanted = {(share.name, share.slug): share.days for share in shares[:detailed]}
    rows = rows.filter(bot_id__in=[pk for pk, name in names.items() if name in wanted])
    for pk, day, *counts in rows.values_list("bot_id", "day", *COUNTERS):
        own, figures = wanted[names[pk]], Figures(*counts)
        own[day] = _total([own[day], figures]) if day in own else figures
    return Period(_total(list(days.values())), days, shares)


def _sums(rows: QuerySet[DailyUsage], by: str) -> Iterator[tuple[Any, Figures]]:
    for key, *sums in rows.values_list(by).annotate(*map(Sum, COUNTERS)):
        yield key, Figures(*map(int, sums))


def _total(parts: list[Figures]) -> Figures:
    return Figures(*(sum(getattr(part, name) for part in parts) for name in COUNTERS))
