"""Signing in to an MCP server: OAuth 2.1's authorization code flow, with discovery and PKCE."""

import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from yarl import URL

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Refused
from resources import health
from resources.models import Credential
from resources.types.mcp import tokens

SIGN_IN_SECONDS = 600


def client_metadata(site: str) -> dict[str, Any]:
    """How Monstrum describes itself to an authorization server."""
    return {
        "client_name": "Monstrum",
        "redirect_uris": [site + reverse("mcp-oauth-callback")],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
        "application_type": "web" if site.startswith("https:") else "native",
    }


def site_of(request: Any) -> str:
    return settings.PUBLIC_URL or request.build_absolute_uri("/").rstrip("/")


def begin(*, actor: Actor, credential: Credential, site: str) -> str:
    """The address at which this person signs in. The present tokens work until they have."""
    actor.require("resources.manage")
    resource = credential.resource
    if resource.type != "mcp" or not resource.config.get("oauth"):
        raise Refused(f"Turn on Sign in with OAuth in the settings of {resource} first.")
    from resources.types.mcp import registration

    secret, known = health.secret_of(credential), tokens.read(credential).get("client")
    client, address = health.contact(
        registration.arrange(resource.config, secret, known, site, client_metadata(site)), secret
    )
    pending: dict[str, Any] = {
        "state": f"{credential.pk}.{secrets.token_urlsafe(32)}",
        "verifier": secrets.token_urlsafe(64),
        "user": actor.user_id,
        "until": time.time() + SIGN_IN_SECONDS,
        "client": client,
    }
    with transaction.atomic():
        credential = _locked(credential, client)
        tokens.write(credential, {**tokens.read(credential), "pending": pending})
    digest = hashlib.sha256(pending["verifier"].encode()).digest()
    query = {
        "response_type": "code",
        "client_id": client["client_id"],
        "redirect_uri": client["redirect_uri"],
        "state": pending["state"],
        "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
        "code_challenge_method": "S256",
        "resource": client["resource"],
    }
    return str(URL(address).update_query(query))


def finish(*, actor: Actor, answer: Mapping[str, str]) -> Credential:
    """Trade the code for tokens. `answer` is the query with which the browser came back."""
    actor.require("resources.manage")
    credential, pending = _take_pending(actor, answer.get("state", ""))
    client = pending["client"]
    if answer.get("iss", None if client["sends_issuer"] else client["issuer"]) != client["issuer"]:
        raise Refused("The answer came from another authorization server than the one asked.")
    if not answer.get("code"):
        why = answer.get("error_description") or answer.get("error") or "it gave no code"
        raise Refused(f"The server did not complete the sign-in: {why[:200]}.")
    grant = {
        "grant_type": "authorization_code",
        "code": answer["code"],
        "redirect_uri": client["redirect_uri"],
        "code_verifier": pending["verifier"],
    }
    fresh = health.contact(tokens.ask(client, grant), grant)
    with transaction.atomic():
        credential = _locked(credential, client)
        credential.reconnect = False
        tokens.write(credential, fresh)
        audit.record(actor, "credential.connected", credential, {"issuer": client["issuer"]})
    return credential


@transaction.atomic
def disconnect(*, actor: Actor, credential: Credential) -> None:
    actor.require("resources.manage")
    credential.reconnect = False
    tokens.write(credential, {})
    audit.record(actor, "credential.disconnected", credential)


@transaction.atomic
def _take_pending(actor: Actor, state: str) -> tuple[Credential, dict[str, Any]]:
    key = state.partition(".")[0]
    rows = Credential.objects.filter(resource__workspace=actor.workspace_id).select_for_update(
        no_key=True
    )
    credential = rows.filter(pk=key).first() if key.isdecimal() and len(key) < 18 else None
    stored = tokens.read(credential) if credential else {}
    pending = stored.pop("pending", None)
    if not (
        credential
        and pending
        and hmac.compare_digest(pending["state"].encode(), state.encode())
        and pending["user"] == actor.user_id
        and pending["until"] > time.time()
    ):
        raise Refused("This sign-in has expired, or is not yours. Choose Connect again.")
    tokens.write(credential, stored)
    return credential, pending


def _locked(credential: Credential, client: dict[str, Any]) -> Credential:
    now = (
        Credential.objects.select_for_update(no_key=True)
        .select_related("resource")
        .filter(pk=credential.pk)
        .first()
    )
    if now is None or now.resource.config["url"] != client["url"]:
        raise Refused("The resource was changed during the sign-in. Choose Connect again.")
    return now
