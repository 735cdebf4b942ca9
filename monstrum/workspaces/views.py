from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from monstrum.core.forms import Form
from monstrum.workspaces import setup


@login_not_required
def first_account(request: HttpRequest, token: str) -> HttpResponse:
    setup.check(token)
    form = Form(request, setup.AccountSchema())
    if user := form.submit(lambda data: setup.create_first_administrator(token=token, data=data)):
        login(request, user, "allauth.account.auth_backends.AuthenticationBackend")
        return redirect("home")
    return render(request, "workspaces/setup.html", {"form": form})
