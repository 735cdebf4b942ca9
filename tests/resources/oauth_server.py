"""An MCP server behind the SDK's own OAuth authorization server, which checks PKCE and clients."""

import asyncio
import secrets
import socket
import threading
import time

import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from tests.support.helpers import eventually
from tests.support.mcp import McpServer


class Accounts:
    """Signs everyone in at once. A refresh token works one time."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.refreshes, self.lifetime = [], 0, 3600

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        self.codes[code] = provider.AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 300,
            **params.model_dump(exclude={"state"}),
        )
        return provider.construct_redirect_uri(
            str(params.redirect_uri), code=code, state=params.state
        )

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(authorization_code)

    async def load_refresh_token(self, client, refresh_token):
        self.refreshes += 1
        await asyncio.sleep(0.2)
        return self.refresh.pop(refresh_token, None)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return self._issue(refresh_token)

    async def load_access_token(self, token):
        return self.access.get(token)

    def _issue(self, grant):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        facts = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access[access] = provider.AccessToken(token=access, **facts)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **facts)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)


class ProtectedServer(McpServer):
    """It must know its own address before its application is built. Tool: whoami()."""

    def __init__(self):
        self.accounts = accounts = Accounts()
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        auth = AuthSettings(
            issuer_url=self.url.removesuffix("/mcp"),
            resource_server_url=self.url,
            required_scopes=["notes"],
            validate_token_resource=True,
            client_registration_options=ClientRegistrationOptions(enabled=True),
        )
        server = MCPServer("notes", auth=auth, auth_server_provider=accounts, log_level="CRITICAL")
        server.tool(name="whoami")(lambda: f"you hold {accounts.issued[-2]}")
        config = uvicorn.Config(
            server.streamable_http_app(), log_config=None, ws="none", timeout_graceful_shutdown=1
        )
        self.key, self.uvicorn = None, uvicorn.Server(config)
        threading.Thread(target=self.uvicorn.run, args=([listener],), daemon=True).start()
        eventually(lambda: self.uvicorn.started)
