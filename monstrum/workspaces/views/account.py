"""A person's own pages: account, tokens and the choice of workspace."""

from allauth.mfa.utils import is_mfa_enabled
from allauth.socialaccount.models import SocialAccount
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest
from monstrum.core.forms import Form
from monstrum.core.text import storable
from monstrum.workspaces import access, gates, services
from monstrum.workspaces.middleware import SESSION_KEY
from monstrum.workspaces.models import IdentityProvider, User
from monstrum.workspaces.schemas import TokenSchema, WorkspaceSchema, roles_of


class SignedIn(ConsoleRequest):
    user: User


def overview(request: SignedIn) -> HttpResponse:
    context = {
        "roles": roles_of(request.actor).filter(pk__in=request.actor.role_ids),
        "second_factor": is_mfa_enabled(request.user),
        "providers": IdentityProvider.objects.all(),
        "connected": {each.provider for each in SocialAccount.objects.filter(user=request.user)},
    }
    return render(request, "workspaces/account.html", context)


def tokens(request: SignedIn) -> HttpResponse:
    return render(
        request, "workspaces/tokens.html", {"tokens": services.visible_tokens(request.actor)}
    )


@never_cache
def new_token(request: SignedIn) -> HttpResponse:
    actor = request.actor
    form = Form(request, TokenSchema(context={"holder": actor}), only=["name", "days", "scopes"])
    secret = form.submit(
        lambda data: services.create_token(actor=actor, user=request.user, data=data)
    )
    return render(request, "workspaces/token.html", {"form": form, "secret": secret})


@require_POST
def revoke_token(request: SignedIn, pk: int) -> HttpResponse:
    token = get_object_or_404(services.visible_tokens(request.actor), pk=pk)
    services.revoke_token(actor=request.actor, token=token)
    messages.success(request, f"{token} is revoked.")
    return redirect("tokens")


@require_POST
def switch(request: SignedIn) -> HttpResponse:
    name = storable(request.POST.get("workspace", ""))
    request.session[SESSION_KEY] = get_object_or_404(
        access.workspaces_of(request.user), name=name
    ).pk
    target = request.POST.get("next", "")
    local = target.startswith("/") and url_has_allowed_host_and_scheme(target, None)
    return redirect(target if local else "home")


def new_workspace(request: SignedIn) -> HttpResponse:
    request.actor.require(gates.SUPERUSER)
    form = Form(request, WorkspaceSchema())
    if made := form.submit(lambda data: services.create_workspace(actor=request.actor, data=data)):
        request.session[SESSION_KEY] = made.pk
        return redirect("home")
    return render(request, "workspaces/new.html", {"form": form})
