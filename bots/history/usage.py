"""The figures of the status panel and the dashboard. They read the daily roll-up, not the log."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from django.db.models import Q, Sum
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


def period(actor: Actor, length: int) -> Period:
    """The last `length` UTC days, for the bots that are open to the actor."""
    today = timezone.now().date()
    days = [today - timedelta(days=ago) for ago in reversed(range(length))]
    known = {pk: named for pk, *named in visible_bots(actor).values_list("pk", "name", "slug")}
    rows = DailyUsage.objects.filter(workspace_id=actor.workspace_id, day__range=(days[0], today))
    if not actor.can("bots.manage"):
        rows = rows.filter(bot_id__in=visible_bots(actor).values("pk"))
    by_day = {day: Counter[str]() for day in days}
    by_bot: dict[Any, dict[date, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for bot_id, day, *counts in rows.values_list("bot_id", "day", *COUNTERS):
        named = known.get(bot_id) or ("Deleted bots" if bot_id else "Not for one bot", None)
        for tally in (by_day[day], by_bot[tuple(named)][day]):
            tally.update(dict(zip(COUNTERS, counts, strict=True)))
    shares = [Share(name, slug, *_summed(own)) for (name, slug), own in by_bot.items()]
    shares.sort(key=lambda share: (-share.total.cost, -share.total.tokens, share.name))
    return Period(*_summed(by_day), shares)


def _summed(days: dict[date, Counter[str]]) -> tuple[Figures, dict[date, Figures]]:
    total = sum(days.values(), Counter[str]())
    return Figures(**total), {day: Figures(**tally) for day, tally in days.items()}
