from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from bots.history.access import visible_conversations
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.text import shorten
from resources.repositories import changes
from resources.repositories.display import diff_html


def review(request: ConsoleRequest, pk: UUID) -> HttpResponse:
    conversation = get_object_or_404(visible_conversations(request.actor), pk=pk)
    found = changes.of_conversation(conversation)
    change = next(
        (c for c in found if request.GET.get("resource") in (None, c.resource.name)), None
    )
    context = {"conversation": conversation, "changes": found, "change": change}
    if change is None:
        if "download" in request.GET:
            raise Http404
        return render(request, "repositories/changes.html", context)
    if "download" in request.GET:
        headers = {"Content-Disposition": 'attachment; filename="changes.patch"'}
        return HttpResponse(change.patch, "application/octet-stream", headers=headers)
    initial = {"branch": f"monstrum/{pk.hex[-8:]}", "message": conversation.title}
    form = Form(request, changes.PushSchema(), initial, only=["branch", "message"])
    seen = {"digest": request.POST.get("digest", "unknown")}
    if commit := form.submit(
        lambda data: changes.push(
            actor=request.actor, conversation=conversation, change=change, data=data | seen
        )
    ):
        messages.success(request, f"Pushed {commit[:10]} as {request.POST['branch']}.")
        return redirect(request.get_full_path())
    return render(
        request,
        "repositories/changes.html",
        {**context, "form": form, "diff": diff_html(shorten(change.text, 500_000))},
    )
