import io
from typing import Any

from django.contrib import messages
from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from bots.access import can_edit
from bots.models import Bot
from bots.pages import open_tab, render_tab
from bots.prompts import api, packages, skills, templates
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of

_SOURCES = {"bot": "Bot Custom", "workspace": "Workspace", "system": "System Default"}


def _templates(request: ConsoleRequest, bot: Bot | None) -> dict[str, Any]:
    """Save the one template that was posted, and describe them all."""
    actor, posted = request.actor, request.POST.get("key", "")
    actor.require("bots.manage")
    if request.method == "POST":
        text = "" if "reset" in request.POST else request.POST.get("text", "")
        templates.save_templates(actor=actor, bot=bot, data={posted: text})
        messages.success(
            request, "The template is saved." if text.strip() else "The template is reset."
        )
    fields, own = templates.TemplatesSchema().fields, "bot" if bot else "workspace"
    rows = [
        {
            "key": key,
            "field": fields[key],
            "text": text,
            "source": _SOURCES[source],
            "own": source == own,
        }
        for key, (text, source) in templates.effective(bot, actor.workspace_id).items()
    ]
    return {"rows": rows, "opened": posted, "editable": not bot or can_edit(actor, bot)}


def bot_templates(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, "bot-prompts")
    context = _templates(request, bot)
    context["preview"] = api.preview(request.actor, bot, request.GET.get("kind"))
    return render_tab(request, bot, "bot-prompts", "prompts/tab.html", context)


def workspace_templates(request: ConsoleRequest) -> HttpResponse:
    return render(request, "prompts/workspace.html", _templates(request, None))


def skill_list(request: ConsoleRequest) -> HttpResponse:
    page = page_of(request, skills.managed(request.actor).prefetch_related("bots"))
    return render(request, "prompts/skills.html", {"page": page})


def edit_skill(request: ConsoleRequest, name: str | None = None) -> HttpResponse:
    actor, known = request.actor, skills.managed(request.actor)
    skill = get_object_or_404(known, name=name) if name else None
    form = Form(request, skills.SkillSchema(skill), only=["name", "description", "instructions"])
    if saved := form.submit(lambda data: skills.save_skill(actor=actor, skill=skill, data=data)):
        messages.success(request, f"{saved} is saved. Enable it on a bot's Settings tab.")
        return redirect("skills")
    return render(request, "prompts/skill.html", {"form": form, "skill": skill})


@require_POST
def upload_skill(request: ConsoleRequest) -> HttpResponse:
    skill = skills.upload(actor=request.actor, file=request.FILES.get("file"))
    messages.success(request, f"{skill} is uploaded. Enable it on a bot's Settings tab.")
    return redirect("skill", skill.name)


def download_skill(request: ConsoleRequest, name: str) -> FileResponse:
    skill = get_object_or_404(skills.managed(request.actor), name=name)
    data = packages.write(skills.SkillSchema(skill).data, skills.files_of(skill))
    return FileResponse(io.BytesIO(data), as_attachment=True, filename=f"{skill}.zip")


@require_POST
def delete_skill(request: ConsoleRequest, name: str) -> HttpResponse:
    skills.delete_skill(
        actor=request.actor, skill=get_object_or_404(skills.managed(request.actor), name=name)
    )
    return redirect("skills")


@require_POST
def select_skills(request: ConsoleRequest, slug: str) -> HttpResponse:
    bot = open_tab(request, slug, "bot-settings")
    skills.select(actor=request.actor, bot=bot, data={"skills": request.POST.getlist("skills")})
    messages.success(request, "The skills are saved.")
    return redirect("bot-settings", slug)
