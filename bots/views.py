from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from bots import access, services
from bots.pages import open_tab, render_tab
from bots.schemas import BotSchema
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form


def index(request: ConsoleRequest) -> HttpResponse:
    return render(request, "bots/index.html", {"bots": access.visible_bots(request.actor)})


def create(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    actor.require("bots.manage")
    form = Form(request, BotSchema(context={"actor": actor}), only=["name", "description"])
    if bot := form.submit(lambda data: services.save_bot(actor=actor, bot=None, data=data)):
        return redirect("bot", bot.slug)
    return render(request, "bots/create.html", {"form": form})


def settings(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, "bot-settings")
    form = Form(request, BotSchema(bot, context={"actor": actor}))
    if form.submit(lambda data: services.save_bot(actor=actor, bot=bot, data=data)):
        messages.success(request, "Settings saved.")
        return redirect("bot-settings", bot.slug)
    return render_tab(request, bot, "bot-settings", "bots/settings.html", {"form": form})
