"""MCP servers over streamable HTTP."""

from rest_framework import serializers

from bots.tools import Call, Output, ToolError
from monstrum.core import schema
from monstrum.core.actor import Actor
from resources import models, services
from resources.models import Resource
from resources.scopes.arguments import Arguments
from resources.types import Operation, ResourceType, Secret
from resources.types.mcp import tokens


class Config(schema.Schema):
    url = schema.Address(
        label="URL",
        max_length=2000,
        style={"placeholder": "https://tracker.example/mcp"},
        help_text="For a server that runs as a local command, use an Agent instead.",
    )
    oauth = serializers.BooleanField(
        default=False,
        label="Sign in with OAuth",
        help_text="After you save, Connect takes you to the server's sign-in page.",
    )
    oauth_scopes = serializers.CharField(
        default="",
        allow_blank=True,
        max_length=2000,
        label="OAuth scopes",
        style={"placeholder": "Those that the server asks for"},
    )


class Credential(schema.Schema):
    api_key = schema.Secret(
        label="API key", help_text="Sent as a bearer token. Leave empty if the server needs none."
    )
    client_id = schema.Secret(
        label="OAuth client ID",
        help_text="Only if you registered Monstrum with the server yourself.",
    )
    client_secret = schema.Secret(label="OAuth client secret")


class Mcp(ResourceType):
    key = "mcp"
    label = "MCP server"
    description = "Use the tools of a Model Context Protocol server, ticked one by one."
    icon = "blocks"
    order = 20
    config = Config
    credential = Credential
    destination = ("url", "oauth")
    scopes = (Arguments(),)
    discovers = True
    check_seconds = 15 * 60
    panel = "resources/mcp/_panel.html"

    def place(self, resource: Resource) -> str:
        return resource.config["url"]

    def stored(self, actor: Actor, resource: Resource) -> None:
        if resource.config.get("oauth") and not resource.credentials.exists():
            services.store_credential(actor, resource, "default", {})

    def reveal(self, credential: models.Credential) -> Secret:
        return {**credential.reveal(), **tokens.for_calls(credential)}

    async def discover(self, resource: Resource, secret: Secret) -> list[Operation] | None:
        from resources.types.mcp import client

        if resource.config.get("oauth") and "access_token" not in secret:
            return None
        return await client.discover(resource, secret)

    async def test(self, resource: Resource, secret: Secret) -> str:
        if (found := await self.discover(resource, secret)) is None:
            raise ToolError(tokens.NOT_CONNECTED)
        return f"Connected. Tools offered: {len(found)}."

    async def execute(self, call: Call, resource: Resource, secret: Secret) -> Output:
        from resources.types.mcp import client

        return await client.call(resource, secret, call)


TYPE = Mcp()
