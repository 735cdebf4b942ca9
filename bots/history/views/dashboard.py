from typing import Any

from django.http import HttpResponse
from django.shortcuts import render

from bots.access import get_bot
from bots.history import charts, usage
from bots.history.schemas import PeriodSchema
from bots.models import Bot
from monstrum.core import money
from monstrum.core.console import ConsoleRequest
from monstrum.core.pagination import page_of
from monstrum.core.schema import validate


def status_panel(request: ConsoleRequest, bot: Bot, **given: Any) -> dict[str, Any]:
    return {"figures": usage.status_of(request.actor, bot)}


def bot_figures(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = get_bot(request.actor, slug)
    return render(request, "history/_status.html", {"bot": bot, **status_panel(request, bot)})


def index(request: ConsoleRequest) -> HttpResponse:
    days = validate(PeriodSchema, {"days": request.GET.get("days") or 30})["days"]
    period, count = usage.period(request.actor, days, detailed=charts.COLOURS), "{:,}".format
    context = {
        "days": days,
        "lengths": (7, 30, 90, 365),
        "period": period,
        "page": page_of(request, period.bots),
        "first": min(period.days),
        "last": max(period.days),
        "colours": charts.COLOURS,
        "charts": [
            charts.stacked(period, "cost", "Cost", money.display),
            charts.stacked(period, "tokens", "Tokens", count),
            charts.stacked(period, "denials", "Denied tool calls", count),
        ],
    }
    return render(request, "history/dashboard.html", context)
