"""Fits django-allauth to Monstrum, and audits what happens to accounts."""

from functools import partial
from typing import Any, NoReturn
from urllib.parse import urlsplit

from allauth.account import signals as account_signals
from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.mfa import signals as mfa_signals
from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.socialaccount import signals as social_signals
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialApp
from django.contrib import messages
from django.contrib.auth import signals as auth_signals
from django.db import transaction
from django.db.models import Q
from django.http import Http404
from django.shortcuts import redirect
from django.urls import resolve, reverse

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.secrets import seal, unseal
from monstrum.workspaces import access, gates, invitations, sso
from monstrum.workspaces.models import IdentityProvider, User, Workspace


class AccountAdapter(DefaultAccountAdapter):
    def is_open_for_signup(self, request: Any) -> bool:
        return False

    def add_message(
        self, request: Any, level: int, template: Any = None, *a: Any, **k: Any
    ) -> None:
        if "logged_" not in (template or ""):  # The page shows that signing in or out worked.
            super().add_message(request, level, template, *a, **k)

    def get_password_change_redirect_url(self, request: Any) -> str:
        return reverse("account")

    def authentication_failed(self, request: Any, **credentials: Any) -> None:
        # Only known accounts are logged: what else is typed as a name is often a password.
        name = credentials.get("username") or credentials.get("email")
        known = User.objects.filter(Q(username__iexact=name) | Q(email__iexact=name))
        _note("user.sign_in_failed", request=request, user=known.first() if name else None)


class SecondFactorAdapter(DefaultMFAAdapter):
    def encrypt(self, text: str) -> str:
        return seal(text, "second-factor")

    def decrypt(self, encrypted_text: str) -> str:
        return unseal(encrypted_text, "second-factor")


class SingleSignOnAdapter(DefaultSocialAccountAdapter):
    def list_apps(self, request: Any, provider: Any = None, client_id: Any = None) -> list[Any]:
        return [
            SocialApp(
                provider="openid_connect",
                provider_id=each.key,
                name=str(each),
                client_id=each.client_id,
                secret=unseal(each.client_secret, each.owner) if each.client_secret else "",
                settings={
                    "server_url": each.issuer,
                    "scope": each.scopes.split(),
                    "oauth_pkce_enabled": True,
                },
            )
            for each in IdentityProvider.objects.all()
            if provider == each.key
        ]

    def is_open_for_signup(self, request: Any, sociallogin: Any) -> bool:
        return True  # `pre_social_login` has turned away whoever has no place here.

    def get_connect_redirect_url(self, request: Any, socialaccount: Any) -> str:
        return reverse("account")

    def pre_social_login(self, request: Any, sociallogin: Any) -> None:
        provider, earned = _standing(sociallogin)
        if sociallogin.is_existing:
            sso.sync_roles(provider, sociallogin.user, earned)
        elif sociallogin.state.get("process") != "connect":
            sociallogin.email_addresses = []  # Leaves the one on the account, checked here.
            email = sociallogin.user.email
            if email and User.objects.filter(email__iexact=email).exists():
                # An email address proves too little to hand over an account.
                _turn_away(
                    request,
                    f"An account with this email address exists. Sign in to it, then connect {provider} under Account.",
                )
            if not (earned or _is_invitation(sociallogin.state.get("next") or "")):
                _turn_away(request, f"None of your groups at {provider} gives you access here.")

    @transaction.atomic
    def save_user(self, request: Any, sociallogin: Any, form: Any = None) -> User:
        user = super().save_user(request, sociallogin, form)
        provider, earned = _standing(sociallogin)
        sso.sync_roles(provider, user, earned)
        _note("user.created", request=request, user=user)
        return user

    def on_authentication_error(self, request: Any, provider: Any, *a: Any, **k: Any) -> None:
        _turn_away(request, f"Signing in with {provider.name} failed or was cancelled.")


def _standing(sociallogin: Any) -> tuple[IdentityProvider, set[Any]]:
    account = sociallogin.account
    provider = next(p for p in IdentityProvider.objects.all() if p.key == account.provider)
    return provider, sso.earned_roles(provider, account.extra_data)


def _is_invitation(url: str) -> bool:
    try:
        match = resolve(urlsplit(url).path)
        return match.url_name == "invitation" and bool(invitations.find(match.kwargs["secret"]))
    except Http404:
        return False


def _turn_away(request: Any, reason: str) -> NoReturn:
    messages.error(request, reason)
    raise ImmediateHttpResponse(redirect("account_login"))


def _note(action: str, *, request: Any, user: Any = None, **given: Any) -> None:
    """An account belongs to no one workspace, so each of the person's gets the entry."""
    login = given.get("sociallogin")
    if not (user := user or (login and login.user)):
        return
    places = access.workspaces_of(user) or Workspace.objects.filter(name="default")
    payload = {"address": AccountAdapter().get_client_ip(request)}
    if login:
        payload["provider"] = login.account.provider.removeprefix("sso-")
    for place in places:
        audit.record(Actor(place.pk, user.username, "console", user.pk), action, user, payload)


def _signed_out(**kwargs: Any) -> None:
    request = kwargs["request"]
    request.session.flush()  # Before the sockets look, and Django does it only afterwards.
    gates.changed()


def _second_factor(action: str, **kwargs: Any) -> None:
    if kwargs["authenticator"].type == "totp":
        _note(action, **kwargs)


def connect_signals() -> None:
    for signal, receiver in [
        (account_signals.user_logged_in, partial(_note, "user.signed_in")),
        (account_signals.password_changed, partial(_note, "user.password_changed")),
        (account_signals.password_changed, lambda **kwargs: gates.changed()),
        (auth_signals.user_logged_out, _signed_out),
        (mfa_signals.authentication_failed, partial(_note, "user.second_factor_failed")),
        (mfa_signals.authenticator_added, partial(_second_factor, "user.second_factor_added")),
        (mfa_signals.authenticator_removed, partial(_second_factor, "user.second_factor_removed")),
        (mfa_signals.authenticator_reset, partial(_note, "user.recovery_codes_replaced")),
        (social_signals.social_account_added, partial(_note, "user.connected")),
    ]:
        signal.connect(receiver, weak=False)
