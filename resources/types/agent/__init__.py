"""One MCP server, or one file of functions, behind a Monstrum Agent."""

from rest_framework import serializers

from bots.tools import Output, ToolError
from monstrum.core import schema
from monstrum.core.db import db
from resources.agents import relay
from resources.models import Resource
from resources.scopes.arguments import Arguments
from resources.types import BoundCall, ResourceType, Secret


class Config(schema.Schema):
    agent = schema.Name(max_length=30, style={"width": 6})
    source = serializers.CharField(label="Its server or file", max_length=100, style={"width": 6})  # type: ignore[assignment]


class AgentTools(ResourceType):
    key = "agent"
    label = "Monstrum Agent"
    description = "Tools on another machine. They appear here when an Agent connects."
    icon = "cable"
    order = 70
    config = Config
    scopes = (Arguments(),)
    discovers = True
    addable = False
    prefetch = ("workspace__agents",)

    def place(self, resource: Resource) -> str:
        return "{source} on {agent}".format(**resource.config)

    def status(self, resource: Resource) -> tuple[bool, str]:
        name = resource.config["agent"].casefold()
        named = (each for each in resource.workspace.agents.all() if each.name.casefold() == name)
        why = relay.obstacle(resource, next(named, None))
        return not why, why or "The Agent is online."

    async def test(self, resource: Resource, secret: Secret) -> str:
        online, said = await db(self.status, resource)
        if not online:
            raise ToolError(said)
        return said

    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        return await relay.call(resource, call.operation.name, call.arguments)


TYPE = AgentTools()
