from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render

from monstrum.core import manifest
from monstrum.core.api import ManifestSchema, apply_manifest
from monstrum.core.console import ConsoleRequest, checklist
from monstrum.core.forms import Form


def home(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    steps: list[dict[str, Any]] = []
    if actor.can("bots.manage"):
        steps = [
            {"step": s, "done": s.done(actor), "url": s.url(actor)} for s in checklist.values()
        ]
    following = next((step for step in steps if not step["done"]), None)
    done = sum(step["done"] for step in steps)
    return render(request, "core/home.html", {"steps": steps, "next": following, "done": done})


def manifest_page(request: ConsoleRequest) -> HttpResponse:
    request.actor.require("bots.manage")
    large = any(section.large(request.actor) for section in manifest.sections.values())
    empty = large and "current" not in request.GET
    unneeded = empty or request.method == "POST"
    current = "" if unneeded else manifest.export(request.actor, request.workspace.name)
    form = Form(request, ManifestSchema(), {"manifest": current}, only=["manifest"])
    dry_run = "dry_run" in request.POST
    outcome = form.submit(lambda data: apply_manifest(request.actor, {**data, "dry_run": dry_run}))
    if outcome and not dry_run:
        messages.success(request, "The manifest was applied.")
    context = {"form": form, "outcome": outcome, "dry_run": dry_run, "empty": empty}
    return render(request, "core/manifest.html", context)
