"""SSH: commands on servers whose keys an administrator pinned."""

from collections.abc import Sequence
from typing import Any

from rest_framework import serializers

from bots.tools import Call, Denied, Match, Output
from monstrum.core import schema
from monstrum.core.errors import Invalid
from resources.models import Resource
from resources.scopes.base import Proposal, Scope, Used
from resources.scopes.commands import Commands
from resources.scopes.hosts import HostRule, compile_host
from resources.types import Operation, ResourceType, Secret, arguments
from resources.types.ssh import fleet


class Credential(schema.Schema):
    private_key = schema.Secret(
        rows=4, help_text="Paste the whole key file, or give a password below."
    )
    passphrase = schema.Secret(label="Passphrase of the key")
    password = schema.Secret(trim_whitespace=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        from resources.types.ssh import client

        if attrs.get("private_key"):
            attrs["private_key"] = attrs["private_key"].lstrip("\ufeff")
            client.private_key(attrs)
        elif not attrs.get("password"):
            raise Invalid({"private_key": "Give a private key or a password."})
        return attrs


class Hosts(Scope):
    def fields(self, resource: Resource) -> dict[str, serializers.Field]:
        return {
            "hosts": schema.Lines(
                "10.0.1.*",
                label="Allowed hosts",
                each=compile_host,
                help_text="Names, addresses or networks. Empty allows every host of the resource whose key is pinned.",
            )
        }

    def compile(self, scope: dict[str, Any], ask: list[str]) -> list[HostRule]:
        return [compile_host(rule) for rule in scope.get("hosts", ())]

    def check(self, rules: list[HostRule], proposal: Proposal) -> Match | None:
        host = fleet.find(proposal.resource, proposal.arguments.get("host"))
        for each in filter(None, (host.jump, host)):
            if not each.host_key:
                raise Denied(
                    f"The key of {each.host} is not pinned. Confirm it on the resource's page."
                )
        if rules and not any(rule(label) for rule in rules for label in host.labels):
            raise Denied(f"No host rule allows {' or '.join(host.labels)}.")
        return None

    def narrowest(self, resource: Resource, calls: Sequence[Used]) -> dict[str, Any]:
        wanted = {call.arguments.get("host") for call in calls}
        return {"hosts": sorted({fleet.find(resource, name).labels[0] for name in wanted})}

    def widen(self, resource: Resource, scope: dict[str, Any], call: Used) -> dict[str, Any]:
        return {}  # One more host would get all of the binding's commands.

    def describe(self, scope: dict[str, Any]) -> str:
        return f"Allowed hosts: {', '.join(scope['hosts'])}." if scope.get("hosts") else ""


class Ssh(ResourceType):
    key = "ssh"
    label = "SSH"
    description = "Run commands on a server or a fleet, limited by command and host rules."
    icon = "terminal"
    order = 10
    config = fleet.Config
    credential = Credential
    needs_credential = True
    scopes = (Commands(), Hosts())
    panel = "resources/ssh/_panel.html"

    def operations(self, resource: Resource) -> Sequence[Operation]:
        description = (
            f"Run a shell command on {resource} over SSH. Pipes, && and 2>&1 work; other "
            "redirections, variables and unquoted globs usually do not."
        )
        first, *more = fleet.hosts_of(resource)
        others = f" The other hosts: {', '.join(each.name for each in more)}." if more else ""
        host = {"type": "string", "description": f"Leave out for {first.name}.{others}"}
        return [
            Operation(
                "ssh_execute",
                description,
                arguments(["command"], command={"type": "string"}, host=host),
            )
        ]

    def place(self, resource: Resource) -> str:
        first, *more = fleet.hosts_of(resource)
        return f"{first.username}@{first.place}" + (f" and {len(more)} more" if more else "")

    def panel_context(self, resource: Resource) -> dict[str, Any]:
        return {"unpinned": [each.name for each in fleet.everything(resource) if not each.host_key]}

    def status(self, resource: Resource) -> tuple[bool, str] | None:
        unpinned = self.panel_context(resource)["unpinned"]
        return (False, f"Confirm the host key of {', '.join(unpinned[:10])}.") if unpinned else None

    def moved(self, old: dict[str, Any], new: dict[str, Any]) -> bool:
        """Removing a host and pinning its first key send the credential nowhere new."""
        known = {(each.place, each.host_key) for each in fleet.everything(Resource(config=old))}
        return any(
            not known & {(each.place, each.host_key), (each.place, "")}
            for each in fleet.everything(Resource(config=new))
        )

    async def test(self, resource: Resource, secret: Secret) -> str:
        from resources.types.ssh import client

        await client.log_in(fleet.hosts_of(resource), secret)
        return f"Connected to {self.place(resource)}."

    async def execute(self, call: Call, resource: Resource, secret: Secret) -> Output:
        from resources.types.ssh import client

        host = fleet.find(resource, call.arguments.get("host"))
        async with client.connect(host, secret) as connection:
            return await client.run(connection, call.arguments["command"])


TYPE = Ssh()
