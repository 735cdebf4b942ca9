"""The tokens that an OAuth sign-in gave: stored sealed, and refreshed by one process at a time."""

import asyncio
import base64
import json
import time
from typing import Any
from urllib.parse import quote

from django.db import transaction
from django.urls import reverse
from yarl import URL

from bots.tools import ToolError
from monstrum.audit import log as audit
from monstrum.core import leases, loop, outbound
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.secrets import scrub, seal, unseal
from monstrum.inbox import services as inbox
from resources.models import Credential, Resource
from resources.types import Secret

NOT_CONNECTED = "It is not connected. Choose Connect on the resource's page, and sign in."
LAPSED = "The sign-in has lapsed. Reconnect the credential on the resource's page."
_EARLY_SECONDS = 30
_POLL_SECONDS = 0.1


class Rejected(ToolError):
    """The authorization server will never accept this grant or client again."""


def read(credential: Credential) -> dict[str, Any]:
    """`client`, `access_token`, `refresh_token`, `expires_at`, and `pending` during a sign-in."""
    return unseal(credential.tokens, credential.owner) if credential.tokens else {}


def write(credential: Credential, stored: dict[str, Any]) -> None:
    credential.tokens = seal(stored, credential.owner) if stored else ""
    credential.save(update_fields=["tokens", "reconnect"])


def for_calls(credential: Credential) -> Secret:
    stored = read(credential)
    if "access_token" not in stored:
        return {}
    kept = {key: stored[key] for key in ("access_token", "refresh_token", "expires_at")}
    return {**kept, "credential": credential.pk, "registered": stored["client"]["client_secret"]}


class Bearer:
    """What one MCP session sends as its token."""

    def __init__(self, resource: Resource, secret: Secret) -> None:
        self.url, self.oauth = resource.config["url"], bool(resource.config.get("oauth"))
        if self.oauth and "access_token" not in secret:
            raise ToolError(NOT_CONNECTED)
        self.secret = secret
        self.earlier: list[Secret] = []

    @property
    def token(self) -> str:
        return self.secret.get("access_token" if self.oauth else "api_key", "")

    async def current(self) -> str:
        return await self.renew(self.token) if self.oauth and _expired(self.secret) else self.token

    async def renew(self, refused: str) -> str:
        # Refresh tokens are used once: a caller that is cancelled must not lose the next one.
        work = loop.start(_outcome(self.secret["credential"], refused, self.url))
        if isinstance(renewed := await asyncio.shield(work), ToolError):
            raise renewed
        self.earlier.append(self.secret)
        self.secret = renewed
        return self.token

    def scrub(self, text: str) -> str:
        """The Guardian scrubs the tokens that it saw before the call, not those that came since."""
        return scrub(text, [self.secret, self.earlier]) if self.earlier else text


async def ask(client: dict[str, Any], grant: dict[str, str]) -> dict[str, Any]:
    """Ask the token endpoint, and return the tokens in their stored form."""
    form, headers = {**grant, "resource": client["resource"]}, {"Accept": "application/json"}
    if client["method"] == "client_secret_basic":
        pair = ":".join(quote(client[key], safe="") for key in ("client_id", "client_secret"))
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        form["client_id"] = client["client_id"]
        if client["method"] == "client_secret_post":
            form["client_secret"] = client["client_secret"]
    reach = outbound.Reach(private=client["private"])
    status, body = await request(
        "POST", client["token_endpoint"], reach, headers=headers, data=form
    )
    token = body.get("access_token")
    if status != 200 or not (isinstance(token, str) and token.isascii() and token.isprintable()):
        lasting = body.get("error") in ("invalid_grant", "invalid_client", "unauthorized_client")
        said = scrub(explain(status, body), [grant.get("refresh_token"), client["client_secret"]])
        raise (Rejected if lasting else ToolError)(
            f"The authorization server gave no token: {said}"
        )
    lifetime = int(body["expires_in"]) if str(body.get("expires_in")).isdecimal() else 0
    return {
        "client": client,
        "access_token": token,
        "refresh_token": str(body.get("refresh_token") or grant.get("refresh_token", "")),
        "expires_at": lifetime and time.time() + max(lifetime - _EARLY_SECONDS, lifetime / 2),
    }


async def request(
    method: str, url: str, reach: outbound.Reach, **options: Any
) -> tuple[int, dict[str, Any]]:
    """The status, and the JSON object that came with it, if one did."""
    try:
        reply = await outbound.fetch(method, url, reach=reach, timeout=15, redirects=0, **options)
    except outbound.OutboundError as error:
        raise ToolError(str(error)) from None
    try:
        body = json.loads(reply.body)
    except ValueError:
        body = None
    return reply.status, body if isinstance(body, dict) else {}


def explain(status: int, body: dict[str, Any]) -> str:
    said = [str(body[key])[:200] for key in ("error", "error_description") if body.get(key)]
    return f"{', '.join(said) or 'status'} ({status})."


def _expired(tokens: Secret) -> bool:
    return 0 < tokens["expires_at"] <= time.time()


async def _outcome(credential_id: int, refused: str, url: str) -> Secret | ToolError:
    try:
        return await _renew(credential_id, refused, url)
    except ToolError as error:
        return error


async def _renew(credential_id: int, refused: str, url: str) -> Secret:
    """Whoever holds the lease refreshes. The others then find the new token stored."""
    while not (credential := await db(_claim, credential_id)):  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)
    try:
        stored = read(credential)
        if "access_token" not in stored or URL(stored["client"]["url"]) != URL(url):
            raise ToolError(NOT_CONNECTED)
        if credential.reconnect:
            raise ToolError(LAPSED)
        if stored["access_token"] != refused and not _expired(stored):
            return for_calls(credential)
        fresh = None
        try:
            if stored["refresh_token"]:
                grant = {"grant_type": "refresh_token", "refresh_token": stored["refresh_token"]}
                with leases.hold(credential, lambda: None):
                    fresh = await ask(stored["client"], grant)
        except Rejected:
            pass
        renewed = await db(_conclude, credential_id, stored["access_token"], fresh)
        if not renewed:
            raise ToolError(LAPSED)
        return renewed
    finally:
        mine = Credential.objects.filter(pk=credential_id, attempt=credential.attempt)
        credential.lease_until = None
        await db(mine.update, lease_until=None)


def _claim(credential_id: int) -> Credential | None:
    claimed = leases.claim(Credential.objects.all(), credential_id)
    if not (claimed or Credential.objects.filter(pk=credential_id).exists()):
        raise ToolError(NOT_CONNECTED)
    return claimed


@transaction.atomic
def _conclude(credential_id: int, replaced: str, fresh: dict[str, Any] | None) -> Secret:
    credential = Credential.objects.select_for_update(no_key=True).filter(pk=credential_id).first()
    if credential is None or (stored := read(credential)).get("access_token") != replaced:
        raise ToolError("The credential was changed during the call. Try again.")
    resource = credential.resource
    actor = Actor.system(resource.workspace_id)
    credential.reconnect = fresh is None
    write(credential, {**stored, **(fresh or {})})
    audit.record(actor, "credential.refreshed" if fresh else "credential.lapsed", credential)
    if not fresh:
        inbox.notify(
            resource.workspace_id,
            "credential.lapsed",
            f"Reconnect {credential}",
            "Its sign-in has lapsed, so bots cannot use it.",
            permission="resources.manage",
            url=reverse("resource", args=[resource.name]),
        )
    return for_calls(credential) if fresh else {}
