"""The ways in: the first account, an invitation, a password and single sign-on."""

import logging
from collections.abc import Callable
from typing import Any

from allauth.account import views as account
from allauth.account.utils import perform_login
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from monstrum.core.forms import Form
from monstrum.core.secrets import UnreadableSecret
from monstrum.workspaces import invitations, setup
from monstrum.workspaces.middleware import SESSION_KEY
from monstrum.workspaces.models import IdentityProvider

logger = logging.getLogger(__name__)


class SignIn(account.LoginView):
    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return {**super().get_context_data(**kwargs), "providers": IdentityProvider.objects.all()}


@login_not_required
def first_account(request: HttpRequest, token: str) -> HttpResponse:
    setup.check(token)
    form = Form(request, setup.AccountSchema())
    if user := form.submit(lambda data: setup.create_first_administrator(token=token, data=data)):
        return perform_login(request, user)
    return render(request, "workspaces/setup.html", {"form": form})


@login_not_required
@never_cache
def invitation(request: Any, secret: str) -> HttpResponse:
    try:
        found = invitations.find(secret)
    except Http404:
        return render(request, "workspaces/invitation.html", status=404)
    known = request.user if request.user.is_authenticated else None
    form = Form(request, setup.AccountSchema())
    if user := form.submit(lambda data: invitations.accept(secret=secret, user=known, data=data)):
        request.session[SESSION_KEY] = found.workspace_id
        return redirect("home") if known else perform_login(request, user)
    return render(request, "workspaces/invitation.html", {"invitation": found, "form": form})


def _explained(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """allauth lets a provider that is down, or that is not one, end in a server error."""

    @login_not_required
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            return view(request, provider_id)
        except (OSError, KeyError, ValueError, UnreadableSecret) as error:
            logger.warning("Single sign-on with %s failed: %r", provider_id, error)
            text = "The identity provider gave no usable answer. The server's log says why."
            messages.error(request, text)
            return redirect("account_login")

    return guarded


sso_start, sso_callback = _explained(oidc.login), _explained(oidc.callback)
