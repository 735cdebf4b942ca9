"""The API's two ways in: a token, or the console's session."""

from typing import Any

from drf_spectacular.authentication import SessionScheme
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from monstrum.workspaces import access

BAD_TOKEN = "The API token is missing, unknown or expired. Make one with `monstrum token USERNAME`."


class TokenAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> Any:
        if not (header := request.headers.get("Authorization")):
            return None
        if not (found := access.find_token(header)):
            raise AuthenticationFailed(BAD_TOKEN)
        token, request._request.actor = found  # type: ignore[attr-defined]
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class ConsoleAuthentication(SessionAuthentication):
    def authenticate(self, request: Request) -> Any:
        return super().authenticate(request) if getattr(request, "actor", None) else None


class _TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class _ConsoleScheme(SessionScheme):
    target_class = ConsoleAuthentication  # type: ignore[assignment]
