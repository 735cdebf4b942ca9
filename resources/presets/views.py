from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from bots.pages import open_tab
from monstrum.core.console import ConsoleRequest
from monstrum.core.errors import Invalid, describe
from monstrum.core.forms import Form
from monstrum.core.text import storable
from monstrum.workspaces.access import actor_for, workspaces_of
from monstrum.workspaces.middleware import SESSION_KEY
from resources import bindings
from resources.presets import develop, pickers, templates


@require_POST
def pick_tools(request: ConsoleRequest, slug: str) -> HttpResponse:
    actor, bot = request.actor, open_tab(request, slug, "bot-settings")
    ticks = {key: request.POST.getlist(key) for key in request.POST.getlist("shown")}
    try:
        saved = pickers.save(actor=actor, bot=bot, ticks=ticks)
    except Invalid as error:
        messages.error(request, f"Nothing was saved. {describe(error)}")
    else:
        messages.success(request, "Tools saved.")
        for warning in bindings.warnings(actor, saved):
            messages.warning(request, warning)
    return redirect("bot-settings", slug)


def from_template(request: ConsoleRequest, key: str) -> HttpResponse:
    actor = request.actor
    template = templates.get(actor, key)
    form = Form(request, templates.schema_of(template)(context={"actor": actor}))
    if bot := form.submit(lambda data: templates.create_bot(actor=actor, key=key, data=data)):
        messages.success(request, f"{bot} is ready. {template.next_step}")
        for warning in bindings.warnings(actor, bindings.held_by(actor, bot)):
            messages.warning(request, warning)
        return redirect("bot", bot.slug)
    needed = (need for need in template.needs if need.required)
    missing = next((n for n in needed if not templates.candidates(n, actor).exists()), None)
    context = {"template": template, "form": form, "missing": missing}
    return render(request, "presets/template.html", context)


def develop_session(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    if name := request.POST.get("workspace"):  # From New Chat, which may be showing another one.
        workspace = get_object_or_404(workspaces_of(request.user), name=storable(name))  # type: ignore[arg-type]
        if actor_for(request.user, workspace.pk):  # type: ignore[arg-type]
            request.session[SESSION_KEY] = workspace.pk
        return redirect("develop")
    any_repository = develop.repositories(actor).exists()
    form = Form(request, develop.DevelopSchema(context={"actor": actor}))
    if conversation := form.submit(lambda data: develop.start(actor=actor, data=data)):
        return redirect("chat", conversation.pk)
    return render(request, "presets/develop.html", {"form": form, "any_repository": any_repository})
