from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from bots.pages import open_tab, render_tab
from bots.schedules import services, timing
from bots.schedules.models import Schedule
from bots.schedules.schemas import ScheduleFormSchema, ScheduleSchema, TimingSchema
from bots.schedules.targets import targets
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of

TAB = "bot-schedules"


def _get(request: ConsoleRequest, slug: str, pk: int) -> Schedule:
    return get_object_or_404(services.of_bot(request.actor, open_tab(request, slug, TAB)), pk=pk)


def tab(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    page = page_of(request, services.of_bot(actor, bot))
    context = {"page": page, "manages": services.manages(actor)}
    return render_tab(request, bot, TAB, "schedules/tab.html", context)


def edit(request: ConsoleRequest, slug: str, pk: int | None = None) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, TAB)
    schedule = _get(request, slug, pk) if pk is not None else None
    if not services.manages(actor):
        actor.require("schedules.manage")
    initial = ScheduleSchema(schedule).data if schedule else {"cron": "0 9 * * *"}
    form = Form(
        request,
        ScheduleFormSchema(schedule, context={"actor": actor}),
        {**initial, "simple": timing.to_simple(initial["cron"])},
    )
    if saved := form.submit(
        lambda data: services.save_schedule(actor=actor, bot=bot, schedule=schedule, data=data)
    ):
        messages.success(request, f"{saved} is saved.")
        return redirect(TAB, bot.slug)
    context = {"form": form, "schedule": schedule, "zones": timing.zones().values()}
    return render_tab(request, bot, TAB, "schedules/edit.html", context)


@require_POST
def preview(request: ConsoleRequest) -> HttpResponse:
    form = Form(request, TimingSchema())
    description, times = form.submit(services.preview) or ("", [])
    context = {
        "description": description,
        "times": [f"{each:%a %d %b %Y, %H:%M %Z}" for each in times],
        "problems": [text for _, text in form.failures],
    }
    return render(request, "schedules/_preview.html", context)


def history(request: ConsoleRequest, slug: str, pk: int) -> HttpResponse:
    schedule = _get(request, slug, pk)
    page = page_of(request, schedule.firings.all())
    for each in (firings := services.with_deliveries(page)):
        each.url = each.started and reverse(targets[each.target].page, args=[each.started])
    context = {
        "schedule": schedule,
        "page": page,
        "firings": firings,
        "manages": services.manages(request.actor),
    }
    return render_tab(request, schedule.bot, TAB, "schedules/history.html", context)


@require_POST
def toggle(request: ConsoleRequest, slug: str, pk: int) -> HttpResponse:
    schedule, enabled = _get(request, slug, pk), "enable" in request.POST
    services.save_schedule(
        actor=request.actor, bot=schedule.bot, schedule=schedule, data={"enabled": enabled}
    )
    messages.success(request, f"{schedule} is {'enabled' if enabled else 'disabled'}.")
    return redirect(TAB, slug)


@require_POST
def run(request: ConsoleRequest, slug: str, pk: int) -> HttpResponse:
    schedule = _get(request, slug, pk)
    fired = services.run_now(actor=request.actor, schedule=schedule)
    if fired.started:
        messages.success(request, f"{schedule} has started.")
    else:
        messages.warning(request, f"{schedule} did not start. {fired.reason}")
    return redirect(schedule)


@require_POST
def delete(request: ConsoleRequest, slug: str, pk: int) -> HttpResponse:
    schedule = _get(request, slug, pk)
    services.delete_schedule(actor=request.actor, schedule=schedule)
    messages.success(request, f"{schedule} is deleted.")
    return redirect(TAB, slug)
