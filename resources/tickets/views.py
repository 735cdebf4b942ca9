from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from bots.history.access import visible_tasks
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of
from resources.tickets import services
from resources.tickets.models import Ticket


def index(request: ConsoleRequest) -> HttpResponse:
    query, status = request.GET.get("q", ""), request.GET.get("status", "")
    context = {
        "page": page_of(request, services.search(services.managed(request.actor), query, status)),
        "query": query,
        "status": status,
        "statuses": Ticket.Status.choices,
    }
    return render(request, "tickets/index.html", context)


def edit(request: ConsoleRequest, pk: int | None = None) -> HttpResponse:
    actor, rows = request.actor, services.managed(request.actor)
    ticket = None if pk is None else get_object_or_404(rows, pk=pk)
    # What a requester wrote stays as they wrote it.
    only = ["contact", "status", "answer"] if ticket else ["title", "description", "contact"]
    form = Form(request, services.TicketSchema(ticket), only=only)
    if saved := form.submit(lambda d: services.save_ticket(actor=actor, ticket=ticket, data=d)):
        messages.success(request, f"Ticket #{saved.pk} is {saved.status}.")
        return redirect("tickets")
    task = ticket and ticket.task_id and visible_tasks(actor).filter(pk=ticket.task_id).first()
    return render(request, "tickets/edit.html", {"form": form, "ticket": ticket, "task": task})


@require_POST
def delete(request: ConsoleRequest, pk: int) -> HttpResponse:
    ticket = get_object_or_404(services.managed(request.actor), pk=pk)
    services.delete_ticket(actor=request.actor, ticket=ticket)
    messages.success(request, f"Ticket #{pk} is deleted.")
    return redirect("tickets")
