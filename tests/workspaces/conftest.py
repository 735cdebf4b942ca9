import base64
import hashlib
import secrets
import time
from urllib.parse import urlencode

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import rsa

from monstrum.workspaces import roles, services
from tests.support.cast import apply
from tests.support.helpers import WebApp


@pytest.fixture
def default_roles():
    roles.add_defaults(services.find_id("default"))


class Issuer:
    """An OpenID provider that signs `claims` in at once. It checks the secret and PKCE."""

    secret = "issuer-client-secret"

    def __init__(self):
        self.claims, self.codes, self.audience = {}, {}, "monstrum"
        self.key = rsa.generate_private_key(65537, 2048)
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self.describe)
        app.router.add_get("/authorize", self.authorize)
        app.router.add_post("/token", self.token)
        app.router.add_get("/userinfo", self.userinfo)
        self.app = WebApp(app)
        self.url = self.app.url

    async def describe(self, request):
        return web.json_response(
            {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "userinfo_endpoint": f"{self.url}/userinfo",
                "jwks_uri": f"{self.url}/keys",
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
            }
        )

    async def authorize(self, request):
        asked, code = request.query, secrets.token_hex()
        assert "openid" in asked["scope"].split()
        self.codes[code] = asked["code_challenge"]
        answer = urlencode({"code": code, "state": asked["state"]})
        raise web.HTTPFound(f"{asked['redirect_uri']}?{answer}")

    async def token(self, request):
        form = await request.post()
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if (self.codes.pop(form["code"], None), form["client_secret"]) != (proof, self.secret):
            return web.json_response({"error": "invalid_grant"}, status=400)
        claims = {"iss": self.url, "aud": self.audience, "exp": time.time() + 300, **self.claims}
        signed = jwt.encode(claims, self.key, "RS256")
        return web.json_response({"access_token": "at", "token_type": "Bearer", "id_token": signed})

    async def userinfo(self, request):
        return web.json_response({k: v for k, v in self.claims.items() if k != "groups"})


@pytest.fixture
def issuer():
    made = Issuer()
    made.claims = {
        "sub": "1001",
        "preferred_username": "newcomer",
        "email": "newcomer@example.org",
        "groups": ["staff", "on-call"],
    }
    apply(
        f"""
        identity_providers:
          - {{name: corp, label: Corp ID, issuer: "{made.url}/", client_id: monstrum,
              client_secret: "${{SECRET}}"}}
        user_roles:
          - {{name: Staff, permissions: [bots.view], sso_groups: ["corp:staff"]}}
          - {{name: On call, permissions: [approvals.decide], sso_groups: [" Corp : on-call"]}}
        """,
        SECRET=made.secret,
    )
    yield made
    made.app.close()
