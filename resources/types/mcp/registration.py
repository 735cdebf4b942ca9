"""Finds an MCP server's authorization server, and gets Monstrum known to it as a client."""

from typing import Any

import httpx2
from django.urls import reverse
from mcp.client.auth import utils
from mcp.shared.auth import OAuthMetadata, ProtectedResourceMetadata
from mcp.shared.auth_utils import check_resource_allowed, resource_url_from_server_url
from pydantic import ValidationError
from yarl import URL

from bots.tools import ToolError
from monstrum.core import outbound
from resources.types import Secret
from resources.types.mcp import tokens

_METHODS = ("none", "client_secret_post", "client_secret_basic")


async def arrange(
    config: dict[str, Any],
    secret: Secret,
    known: dict[str, Any] | None,
    site: str,
    metadata: dict[str, Any],
) -> tuple[dict[str, Any], str]:
    """The client as it is stored with its tokens, and the address of the sign-in page."""
    url = config["url"]
    challenge, reach = await _challenge(url), await _reach_of(URL(url))
    hinted = utils.extract_resource_metadata_from_www_auth(challenge)
    places = utils.build_protected_resource_metadata_discovery_urls(hinted, url)
    protected = await _document(ProtectedResourceMetadata, places, reach)
    if protected and not check_resource_allowed(url, str(protected.resource)):
        raise ToolError(f"The server says that it is {protected.resource}. Enter that as its URL.")

    # A server of the 2025-03-26 revision names none: it is its own authorization server.
    issuer = str(protected.authorization_servers[0]) if protected else None
    places = utils.build_oauth_authorization_server_metadata_discovery_urls(issuer, url)
    server = await _document(OAuthMetadata, places, reach)
    if server is None:
        raise ToolError("The server publishes no OAuth metadata. If it takes an API key, use that.")
    _check(server, issuer or str(URL(url).origin()), url)

    scope = config.get("oauth_scopes") or utils.get_client_metadata_scopes(
        utils.extract_scope_from_www_auth(challenge), protected, server, metadata["grant_types"]
    )
    scoped = {"scope": scope} if scope else {}
    if secret.get("client_secret") and known and known["issuer"] != str(server.issuer):
        raise ToolError(
            f"The server now signs in at {server.issuer}. If the client secret is meant for "
            "that, disconnect the credential first."
        )
    client = {
        **await _identity(server, secret, site, metadata | scoped, reach),
        "url": url,
        "resource": str(protected.resource) if protected else resource_url_from_server_url(url),
        "issuer": str(server.issuer),
        "sends_issuer": bool(server.authorization_response_iss_parameter_supported),
        "token_endpoint": str(server.token_endpoint),
        "redirect_uri": metadata["redirect_uris"][0],
        "private": reach.private,
    }
    return client, str(URL(str(server.authorization_endpoint)).update_query(scoped))


async def _challenge(url: str) -> httpx2.Response:
    """How the server answers a request without a token."""
    try:
        reply = await outbound.fetch(
            "POST",
            url,
            reach=outbound.TYPED_BY_ADMINISTRATOR,
            headers={"Accept": "application/json, text/event-stream"},
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        )
    except outbound.OutboundError as error:
        raise ToolError(f"{error} Check the URL, and that the server is running.") from None
    said = reply.headers.get("WWW-Authenticate", "").encode("ascii", "replace")
    return httpx2.Response(reply.status, headers={b"WWW-Authenticate": said})


async def _reach_of(url: URL) -> outbound.Reach:
    """The server chooses the other addresses, so a public one cannot point at private ones."""
    try:
        await outbound.resolve(url.raw_host or "", url.port or 0, outbound.PUBLIC)
    except outbound.Blocked:
        return outbound.TYPED_BY_ADMINISTRATOR
    return outbound.PUBLIC


async def _document(model: Any, places: list[str], reach: outbound.Reach) -> Any:
    for place in places:
        status, body = await tokens.request("GET", place, reach)
        if status == 200 and body:
            try:
                return model.model_validate(body)
            except ValidationError as error:
                field = ".".join(map(str, error.errors()[0]["loc"]))
                raise ToolError(f"The OAuth metadata at {place} has no valid {field}.") from None
    return None


def _check(server: OAuthMetadata, issuer: str, url: str) -> None:
    if not utils.issuers_match(str(server.issuer), issuer):
        raise ToolError(f"The OAuth metadata of {issuer} names another issuer, {server.issuer}.")
    if "S256" not in (server.code_challenge_methods_supported or ()):
        raise ToolError(
            "The authorization server does not support PKCE with S256, as MCP requires."
        )
    ends = (server.authorization_endpoint, server.token_endpoint, server.registration_endpoint)
    if URL(url).scheme == "https" and any(end and end.scheme != "https" for end in ends):
        raise ToolError("The authorization server must use https.")


async def _identity(
    server: OAuthMetadata,
    secret: Secret,
    site: str,
    metadata: dict[str, Any],
    reach: outbound.Reach,
) -> dict[str, str]:
    """In MCP's order: a client that was registered by hand, a metadata document, registering."""
    if secret.get("client_id"):
        offered = server.token_endpoint_auth_methods_supported or ["client_secret_basic"]
        method = "client_secret_basic" if "client_secret_basic" in offered else "client_secret_post"
        return _client(secret, method)
    if server.client_id_metadata_document_supported and site.startswith("https:"):
        return _client({"client_id": site + reverse("mcp-oauth-client")}, "none")
    if not server.registration_endpoint:
        raise ToolError(
            "The authorization server registers no clients by itself. Register Monstrum there with "
            f"the redirect address {metadata['redirect_uris'][0]}, and enter the client ID."
        )
    offered = server.token_endpoint_auth_methods_supported or ["client_secret_basic"]
    wanted = next((method for method in _METHODS if method in offered), "none")
    asked = metadata | {"token_endpoint_auth_method": wanted}
    status, body = await tokens.request(
        "POST", str(server.registration_endpoint), reach, json=asked
    )
    if status not in (200, 201) or not body.get("client_id"):
        raise ToolError(f"Registering as a client failed: {tokens.explain(status, body)}")
    return _client(body, body.get("token_endpoint_auth_method") or wanted)


def _client(given: dict[str, Any], method: str) -> dict[str, str]:
    secret = str(given.get("client_secret") or "")
    return {
        "client_id": str(given["client_id"]),
        "client_secret": secret,
        "method": method if secret else "none",
    }
