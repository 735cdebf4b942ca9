"""The People pages: members, invitations, roles, accounts and single sign-on."""

from collections.abc import Callable
from typing import Any

from allauth.mfa.models import Authenticator
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Count, Exists, OuterRef, Q
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from monstrum.core.console import ConsoleRequest, public_url
from monstrum.core.errors import Invalid
from monstrum.core.forms import Form
from monstrum.core.text import storable
from monstrum.workspaces import invitations, members, roles, schemas, sso


def _submit(form: Form, action: Callable[[dict[str, Any]], Any]) -> Any:
    """Asking for more than one holds is a mistake in the form, which keeps its input."""

    def attempt(data: dict[str, Any]) -> Any:
        try:
            return action(data)
        except PermissionDenied as error:
            raise Invalid(str(error)) from None

    return form.submit(attempt)


def _found(request: ConsoleRequest, rows: Any, prefix: str = "") -> dict[str, Any]:
    query = storable(request.GET.get("q", "")).strip()
    names, emails = ({f"{prefix}{field}__icontains": query} for field in ("username", "email"))
    page = Paginator(rows.filter(Q(**names) | Q(**emails)), 50).get_page(request.GET.get("page"))
    return {"page": page, "query": query}


def index(request: ConsoleRequest) -> HttpResponse:
    context = _found(request, members.managed(request.actor), "user__")
    context["invitations"] = invitations.managed(request.actor)
    return render(request, "workspaces/members.html", context)


def member(request: ConsoleRequest, pk: int) -> HttpResponse:
    actor = request.actor
    row = get_object_or_404(members.managed(actor), pk=pk)
    form = Form(request, schemas.MemberSchema(row, context={"actor": actor}))
    if _submit(form, lambda data: members.save_member(actor=actor, member=row, data=data)):
        messages.success(request, f"{row} is saved.")
        return redirect("people")
    return render(request, "workspaces/member.html", {"form": form, "member": row})


@require_POST
def remove_member(request: ConsoleRequest, pk: int) -> HttpResponse:
    row = get_object_or_404(members.managed(request.actor), pk=pk)
    members.remove_member(actor=request.actor, member=row)
    messages.success(request, f"{row} is no longer a member.")
    return redirect("people")


@never_cache
def invite(request: ConsoleRequest) -> HttpResponse:
    actor = request.actor
    actor.require("members.manage")
    form = Form(request, schemas.InvitationSchema(context={"actor": actor}), {"roles": ["Member"]})
    link = _submit(form, lambda data: invitations.invite(actor=actor, data=data)[1])
    return render(request, "workspaces/invite.html", {"form": form, "secret": link})


@require_POST
def revoke_invitation(request: ConsoleRequest, pk: int) -> HttpResponse:
    row = get_object_or_404(invitations.managed(request.actor), pk=pk)
    invitations.revoke(actor=request.actor, invitation=row)
    messages.success(request, f"The invitation for {row} is revoked.")
    return redirect("people")


def role_list(request: ConsoleRequest) -> HttpResponse:
    rows = roles.managed(request.actor).annotate(people=Count("memberships")).order_by("name")
    return render(request, "workspaces/roles.html", {"roles": rows})


def role(request: ConsoleRequest, pk: int | None = None) -> HttpResponse:
    actor, rows = request.actor, roles.managed(request.actor)
    row = None if pk is None else get_object_or_404(rows, pk=pk)
    form = Form(request, schemas.UserRoleSchema(row, context={"actor": actor}))
    if saved := _submit(form, lambda data: roles.save_role(actor=actor, role=row, data=data)):
        messages.success(request, f"{saved} is saved.")
        return redirect("user-roles")
    return render(request, "workspaces/role.html", {"form": form, "role": row})


@require_POST
def delete_role(request: ConsoleRequest, pk: int) -> HttpResponse:
    row = get_object_or_404(roles.managed(request.actor), pk=pk)
    roles.delete_role(actor=request.actor, role=row)
    messages.success(request, f"{row} is deleted.")
    return redirect("user-roles")


def account_list(request: ConsoleRequest) -> HttpResponse:
    protected = Exists(Authenticator.objects.filter(user=OuterRef("pk")))
    rows = members.accounts(request.actor).annotate(second_factor=protected)
    context = _found(request, rows.prefetch_related("memberships__workspace"))
    return render(request, "workspaces/users.html", context)


@require_POST
def change_account(request: ConsoleRequest, pk: int) -> HttpResponse:
    user = get_object_or_404(members.accounts(request.actor), pk=pk)
    if "reset" in request.POST:
        members.reset_second_factor(actor=request.actor, user=user)
    data = {key: request.POST[key] for key in ("active", "superuser") if key in request.POST}
    members.save_account(actor=request.actor, user=user, data=data)
    messages.success(request, f"The account of {user} is changed.")
    return redirect("users")


def provider_list(request: ConsoleRequest) -> HttpResponse:
    return render(request, "workspaces/providers.html", {"providers": sso.managed(request.actor)})


def provider(request: ConsoleRequest, name: str | None = None) -> HttpResponse:
    actor, rows = request.actor, sso.managed(request.actor)
    row = get_object_or_404(rows, name=name) if name else None
    form = Form(request, schemas.IdentityProviderSchema(row))
    if saved := form.submit(lambda data: sso.save_provider(actor=actor, provider=row, data=data)):
        messages.success(request, f"{saved} is saved.")
        return redirect("identity-provider", saved.name)
    context = {
        "form": form,
        "provider": row,
        "callback": public_url("openid_connect_callback", row.key if row else "sso-NAME"),
        "mapped": sso.mapped_roles(row) if row else [],
    }
    return render(request, "workspaces/provider.html", context)


@require_POST
def delete_provider(request: ConsoleRequest, name: str) -> HttpResponse:
    row = get_object_or_404(sso.managed(request.actor), name=name)
    sso.delete_provider(actor=request.actor, provider=row)
    messages.success(request, f"{row} is deleted.")
    return redirect("identity-providers")
