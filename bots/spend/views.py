from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from bots.spend import services
from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.pagination import page_of


def budgets(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    form = Form(request, services.BudgetSchema(services.get_budget(actor)))
    if form.submit(lambda data: services.save_budget(actor=actor, data=data)):
        messages.success(request, "The budget is saved.")
        return redirect("budgets")
    page = page_of(request, services.standing(actor), 50)
    return render(request, "spend/budgets.html", {"form": form, "page": page})
