import json

from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.http import require_POST, require_safe

from bots.chat import pages
from bots.chat.embed import exposure, services
from bots.chat.schemas import EmbedSchema
from bots.models import Bot
from bots.pages import open_tab, render_tab
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.middleware import CONTENT_SECURITY_POLICY


def tab(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, "bot-embed")
    embed = services.settings_of(actor.workspace_id, bot.pk)
    form = Form(request, EmbedSchema(embed))
    if saved := form.submit(lambda data: services.save(actor=actor, bot=bot, data=data)):
        messages.success(
            request, f"Saved. The embedded chat is {'on' if saved.enabled else 'off'}."
        )
        return redirect("bot-embed", bot.slug)
    model = pages.default_model(actor, bot)
    context = {
        "form": form,
        "embed": embed,
        "reaches": exposure.of_bot(actor.workspace_id, bot),
        "unpriced": model if model and model.worst_cost(1, 1) is None else None,
        "snippets": {
            "Script, for a chat button in the corner": (
                f'<script src="{embed.script_url}" async></script>'
            ),
            "Frame, for a place in your page": (
                f'<iframe src="{embed.url}" title="Chat" width="400" height="600" '
                'allow="clipboard-write"></iframe>'
            ),
        },
    }
    return render_tab(request, bot, "bot-embed", "chat/embed/tab.html", context)


@require_POST
def change_address(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, "bot-embed")
    services.change_address(actor=request.actor, bot=bot)
    messages.success(request, "The chat has a new address. Update the code on your sites.")
    return redirect("bot-embed", bot.slug)


def preview(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, "bot-embed")
    return _page(bot, f"{pages.socket_of(request.actor, bot)}preview/", preview=True)


@login_not_required
@require_safe
@never_cache
@xframe_options_exempt
def page(request: HttpRequest, key: str) -> HttpResponse:
    embed = services.published(key)
    response = _page(embed.bot, f"/ws/embed/{embed.key}/")
    if embed.origins:
        response["Content-Security-Policy"] = CONTENT_SECURITY_POLICY.replace(
            "frame-ancestors 'none'", f"frame-ancestors {' '.join(embed.origins)}"
        )
    return response


@login_not_required
@require_safe
@never_cache
def widget(request: HttpRequest, key: str) -> HttpResponse:
    embed = services.published(key)
    settings = json.dumps({"path": reverse("embed", args=[key]), "name": embed.bot.name})
    script = render_to_string("chat/embed/widget.js", {"settings": settings})
    return HttpResponse(script, "text/javascript; charset=utf-8")


def _page(bot: Bot, socket: str, *, preview: bool = False) -> HttpResponse:
    # Drawn without the request, so that nothing in it can depend on who is signed in.
    context = {"bot": bot, "socket": socket, "preview": preview}
    return HttpResponse(render_to_string("chat/embed/page.html", context))
