from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST

from bots import access, groups, services, versions
from bots.models import Bot
from bots.pages import open_tab, render_tab
from bots.schemas import BotSchema
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of
from monstrum.core.text import storable
from monstrum.providers import services as providers

_TAB = "bot-settings"
CARDS = 60


def index(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    query, status = (storable(request.GET.get(key, "")).strip() for key in ("q", "status"))
    bots = access.listed_bots(actor).filter(**({"status": status} if status else {}))
    for word in query.split()[:10]:
        bots = bots.filter(
            Q(name__icontains=word) | Q(slug__icontains=word) | Q(description__icontains=word)
        )
    filtered = bool(query or status)
    sections = groups.by_group(actor, bots.only("system_key"), keep_empty=True)
    page = page_of(request, [bot.pk for section in sections for bot in section.bots], CARDS)
    # A move saves its group's order from the top, which only the first page shows.
    sortable = actor.can("bots.manage") and not filtered and page.number == 1
    cards = bots.in_bulk(list(page))
    for section in sections:
        section.bots = [cards[bot.pk] for bot in section.bots if bot.pk in cards]
    if not sortable:
        sections = [section for section in sections if section.bots]
    context = {
        "sections": sections,
        "page": page,
        "bot_groups": groups.in_workspace(actor),
        "statuses": Bot.Status.choices,
        "query": query,
        "status": status,
        "filtered": filtered,
        "sortable": sortable,
        "no_provider": not providers.in_workspace(actor).exists(),
    }
    return render(request, "bots/index.html", context)


def create(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    actor.require("bots.manage")
    schema = BotSchema(context={"actor": actor})
    form = Form(request, schema, only=["name", "group", "description"])
    if bot := form.submit(lambda data: services.save_bot(actor=actor, bot=None, data=data)):
        return redirect("bot", bot.slug)
    return render(
        request, "bots/create.html", {"form": form, "bot_groups": groups.in_workspace(actor)}
    )


def settings(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, _TAB)
    editable = access.can_edit(actor, bot)
    if request.method == "POST":
        access.require_edit(actor, bot)
    schema = BotSchema(bot, context={"actor": actor})
    left_out = {"position", "system", "version"}
    if bot.system_key:
        left_out |= {"group", "scope"}
    elif not actor.is_superuser:
        left_out.add("scope")
    form = Form(
        request, schema, only=[name for name in BotSchema.Meta.fields if name not in left_out]
    )
    if form.submit(lambda data: services.save_bot(actor=actor, bot=bot, data=data)):
        messages.success(request, "Settings saved.")
        return redirect(_TAB, bot.slug)
    known = sorted(providers.in_workspace(actor), key=lambda provider: provider.default)
    catalogs = {provider.name: provider.model_names for provider in known}
    context = {
        "form": form,
        "editable": editable,
        "bot_groups": groups.in_workspace(actor),
        "catalogs": {**catalogs, "": known[-1].model_names if known else []},
        "consequences": services.consequences(actor, bot) if editable else [],
    }
    return render_tab(request, bot, _TAB, "bots/settings.html", context)


@require_POST
def set_status(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = access.get_bot(request.actor, slug)
    services.save_bot(actor=request.actor, bot=bot, data={"status": request.POST.get("status")})
    messages.success(request, f"{bot} is {bot.status}.")
    return redirect("bots")


@require_POST
def clone(request: ConsoleRequest, slug: str) -> HttpResponse:
    made = services.clone_bot(actor=request.actor, bot=access.get_bot(request.actor, slug))
    messages.success(request, f"{made} is ready.")
    return redirect(_TAB, made.slug)


@require_POST
def delete(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = access.get_bot(request.actor, slug)
    services.delete_bot(actor=request.actor, bot=bot)
    messages.success(request, f"{bot} is deleted. Its execution history is kept.")
    return redirect("bots")


def version_list(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, _TAB)
    rows = versions.of_bot(request.actor, bot)
    page = Paginator(rows, 25).get_page(request.GET.get("page"))
    shown = [*rows[max(page.start_index() - 1, 0) : page.end_index() + 1], None]
    changes = [
        (row, versions.changed_keys(earlier.state, row.state) if earlier else [])
        for row, earlier in zip(page, shown[1:], strict=False)
    ]
    return render_tab(request, bot, _TAB, "bots/versions.html", {"page": page, "rows": changes})


def version(request: ConsoleRequest, slug: str, number: int) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, _TAB)
    # A global bot's numbers also count other workspaces' changes, which altered nothing here.
    rows = versions.of_bot(actor, bot).filter(number__lte=number if number <= bot.version else 0)
    shown = get_object_or_404(rows[:1])
    earlier = rows.filter(number__lt=shown.number).first()
    context = {
        "version": shown,
        "changes": versions.diff(actor, earlier.state if earlier else {}, shown.state),
        "undone": versions.diff(
            actor, _restorable(actor.workspace_id, bot, shown.state), shown.state
        ),
    }
    return render_tab(request, bot, _TAB, "bots/version.html", context)


def _restorable(workspace_id: int, bot: Bot, old: dict[str, object]) -> dict[str, object]:
    """The bot as it is now, but for what a rollback leaves alone."""
    return {**versions.snapshot(workspace_id, bot), **{k: old[k] for k in versions.NOT_RESTORED}}


@require_POST
def roll_back(request: ConsoleRequest, slug: str, number: int) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, _TAB)
    old = get_object_or_404(versions.of_bot(actor, bot), number=number)
    services.roll_back(actor=actor, bot=bot, version=old)
    messages.success(request, f"{bot} has the settings of version {number} again.")
    return redirect("bot-versions", bot.slug)


@require_POST
def save_group(request: ConsoleRequest, pk: int | None = None) -> HttpResponse:
    actor = request.actor
    actor.require("bots.manage")
    group = None if pk is None else get_object_or_404(groups.in_workspace(actor), pk=pk)
    groups.save_group(actor=actor, group=group, data={"name": request.POST.get("name", "")})
    return redirect(reverse("bots") + "#groups")


@require_POST
def delete_group(request: ConsoleRequest, pk: int) -> HttpResponse:
    request.actor.require("bots.manage")
    group = get_object_or_404(groups.in_workspace(request.actor), pk=pk)
    groups.delete_group(actor=request.actor, group=group)
    return redirect(reverse("bots") + "#groups")
