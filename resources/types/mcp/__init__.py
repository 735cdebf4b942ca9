"""MCP servers over streamable HTTP."""

from bots.tools import Call, Output
from monstrum.core import schema
from resources.models import Resource
from resources.scopes.arguments import Arguments
from resources.types import Operation, ResourceType, Secret


class Config(schema.Schema):
    url = schema.Address(
        label="URL", max_length=2000, style={"placeholder": "https://tracker.example/mcp"}
    )


class Credential(schema.Schema):
    api_key = schema.Secret(
        label="API key", help_text="Sent as a bearer token. Leave empty if the server needs none."
    )


class Mcp(ResourceType):
    key = "mcp"
    label = "MCP server"
    description = "Use the tools of a Model Context Protocol server, ticked one by one."
    icon = "blocks"
    order = 20
    config = Config
    credential = Credential
    destination = ("url",)
    scopes = (Arguments(),)
    discovers = True

    def place(self, resource: Resource) -> str:
        return resource.config["url"]

    async def discover(self, resource: Resource, secret: Secret) -> list[Operation]:
        from resources.types.mcp import client

        return await client.discover(resource.config["url"], secret)

    async def test(self, resource: Resource, secret: Secret) -> str:
        return f"Connected. Tools offered: {len(await self.discover(resource, secret))}."

    async def execute(self, call: Call, resource: Resource, secret: Secret) -> Output:
        from resources.types.mcp import client

        return await client.call(resource, secret, call)


TYPE = Mcp()
