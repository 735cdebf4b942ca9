import base64
from uuid import UUID

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.loader import render_to_string
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import cache_control, never_cache
from django.views.decorators.http import require_POST, require_safe

from bots.access import can_use, get_bot, visible_bots
from bots.chat import attachments, pages, pieces, regular, services, shares, transcript
from bots.chat.schemas import NewShareSchema
from bots.groups import by_group
from bots.history.models import Conversation
from bots.pages import open_tab, render_tab
from monstrum.core.actor import Actor
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of
from monstrum.core.text import storable
from monstrum.providers.messages import Image
from monstrum.workspaces.access import actor_for, workspaces_of
from monstrum.workspaces.middleware import SESSION_KEY


def _find(request: ConsoleRequest, pk: UUID) -> Conversation:
    return get_object_or_404(services.readable(request.actor).select_related("bot", "user"), pk=pk)


def _back(request: HttpRequest, *otherwise: object) -> HttpResponse:
    back = request.headers.get("Referer", "")
    if url_has_allowed_host_and_scheme(back, request.get_host()):
        return redirect(back)
    return redirect(*otherwise)  # type: ignore[call-overload]


def overview(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, "bot")
    latest = None if "new" in request.GET else services.mine(actor).filter(bot=bot).first()
    context = pages.chat(actor, bot, latest if latest and not latest.ended_at else None)
    return render_tab(request, bot, "bot", "chat/overview.html", context)


def new(request: ConsoleRequest, slug: str) -> HttpResponse:
    context = pages.chat(request.actor, get_bot(request.actor, slug), None)
    return render(request, "chat/page.html", context)


def conversation(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    found = _find(request, pk)
    assert found.bot
    if not can_use(request.actor, found.bot):  # `history.view_all` still opens its timelines.
        return redirect("task", get_object_or_404(transcript.shown_tasks(found)[:1]).pk)
    return render(request, "chat/page.html", pages.chat(request.actor, found.bot, found))


def index(request: ConsoleRequest) -> HttpResponse:
    actor, given = request.actor, request.GET
    rows = services.readable(actor) if given.get("everyone") else services.mine(actor)
    rows = services.search(rows.exclude(title=""), given.get("q", ""))
    if bot := get_bot(actor, given["bot"]) if given.get("bot") else None:
        rows = rows.filter(bot=bot)
    page = page_of(request, rows.select_related("bot", "user"))
    context = {"page": page, "bot": bot, "bots": visible_bots(actor).values_list("slug", "name")}
    return render(request, "chat/index.html", context)


def _actor_in(request: ConsoleRequest, name: str) -> Actor:
    workspace = get_object_or_404(workspaces_of(request.user), name=storable(name))  # type: ignore[arg-type]
    if not (actor := actor_for(request.user, workspace.pk)):  # type: ignore[arg-type]
        raise Http404
    return actor


def choose(request: ConsoleRequest) -> HttpResponse:
    """The two steps of the New Chat dialog, and the choice that ends it."""
    if request.method == "POST":
        actor = _actor_in(request, request.POST.get("workspace", ""))
        bot = get_bot(actor, request.POST.get("bot", ""))
        request.session[SESSION_KEY] = actor.workspace_id
        return redirect("chat-new", bot.slug)
    workspaces = list(workspaces_of(request.user))  # type: ignore[arg-type]
    chosen = next((w for w in workspaces if w.name == request.GET.get("workspace")), None)
    if len(workspaces) == 1:
        chosen = workspaces[0]
    context: dict[str, object] = {"workspaces": workspaces, "workspace": chosen}
    if chosen:
        actor = _actor_in(request, chosen.name)
        bots = list(pages.enabled_bots(actor))
        context["actor"] = actor
        context["regular"] = next(filter(regular.is_regular, bots), None)
        context["groups"] = by_group(actor, bots)
    return render(request, "chat/_choose.html", context)


@require_POST
def rename(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    data = {"title": request.POST.get("title", "")}
    services.change(actor=request.actor, conversation=_find(request, pk), data=data)
    return _back(request, "chat", pk)


@require_POST
def end(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    services.end(actor=request.actor, conversation=_find(request, pk))
    messages.success(request, "The session has ended. You can find it under Conversations.")
    return _back(request, "chat", pk)


@require_POST
def delete(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    services.delete(actor=request.actor, conversation=_find(request, pk))
    messages.success(request, "Conversation deleted.")
    return redirect("chats")


@cache_control(private=True, max_age=3600)
def image(request: ConsoleRequest, pk: UUID, task: UUID, number: int) -> HttpResponse:
    parts = attachments.of_task(get_object_or_404(_find(request, pk).tasks, pk=task))
    for part in parts[number : number + 1]:
        if isinstance(part, Image) and part.media_type in attachments.IMAGE_TYPES:
            return HttpResponse(base64.b64decode(part.data), part.media_type)
    raise Http404


def share(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    actor, found = request.actor, _find(request, pk)
    services.require_own(actor, found)
    form = Form(request, NewShareSchema())
    if form.submit(lambda data: shares.create(actor=actor, conversation=found, data=data)):
        messages.success(request, "Link created. Anyone who has it can read this copy.")
        return redirect("chat-share", pk)
    page = page_of(request, shares.visible(actor).filter(conversation=found))
    return render(request, "chat/share.html", {"conversation": found, "form": form, "page": page})


def share_list(request: ConsoleRequest) -> HttpResponse:
    page = page_of(request, shares.visible(request.actor))
    return render(request, "chat/shares.html", {"page": page})


@require_POST
def revoke(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    found = get_object_or_404(shares.visible(request.actor), pk=pk)
    shares.revoke(actor=request.actor, share=found)
    messages.success(request, "The link no longer works.")
    return _back(request, "chat-shares")


@login_not_required
@require_safe
@never_cache
def shared(request: HttpRequest, token: str) -> HttpResponse:
    found = get_object_or_404(shares.working(), token=token)
    page = page_of(request, found.snapshot, 50)
    context = {"share": found, "page": page, "turns": [map(pieces.render, turn) for turn in page]}
    headers = {"X-Robots-Tag": "noindex, nofollow", "Referrer-Policy": "no-referrer"}
    return HttpResponse(render_to_string("chat/shared.html", context, request), headers=headers)
