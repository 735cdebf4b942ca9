"""SSH: commands on a server whose key an administrator pinned."""

import re
from collections.abc import Sequence
from typing import Any

from rest_framework import serializers

from bots.tools import Call, Denied, Match, Output
from monstrum.core import schema
from monstrum.core.errors import Invalid
from resources.models import Resource
from resources.scopes.base import Proposal, Scope
from resources.scopes.commands import Commands
from resources.scopes.hosts import HostRule, address_of, compile_host
from resources.types import Operation, ResourceType, Secret, arguments


class Config(schema.Schema):
    host = serializers.CharField(max_length=253, style={"placeholder": "10.0.1.5", "width": 6})
    port = serializers.IntegerField(default=22, min_value=1, max_value=65535, style={"width": 2})
    username = serializers.CharField(max_length=100, style={"placeholder": "ops", "width": 4})
    host_key = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="Leave it empty: after you save, the server's key is shown for you to confirm.",
        style={"placeholder": "ssh-ed25519 AAAA..."},
    )

    def validate_host(self, host: str) -> str:
        if not (address_of(host) or re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?", host)):
            raise Invalid("Enter a host name or an address alone, with no user or port.")
        return host.strip("[]").lower()

    def validate_host_key(self, text: str) -> str:
        from resources.types.ssh import client

        return client.public_key(text) if text else ""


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
                help_text="Empty allows every host of the resource whose key is pinned.",
            )
        }

    def compile(self, scope: dict[str, Any], ask: list[str]) -> list[HostRule]:
        return [compile_host(rule) for rule in scope.get("hosts", ())]

    def check(self, rules: list[HostRule], proposal: Proposal) -> Match | None:
        resource, wanted = proposal.resource, proposal.arguments.get("host")
        host = resource.config["host"]
        if wanted and wanted.lower() not in (host, resource.name.lower()):
            raise Denied(f"{wanted} is not a host of {resource}.")
        if not resource.config["host_key"]:
            raise Denied(f"The key of {host} is not pinned. Confirm it on the resource's page.")
        if rules and not any(rule(host) for rule in rules):
            raise Denied(f"No host rule allows {host}.")
        return None

    def describe(self, scope: dict[str, Any]) -> str:
        return f"Allowed hosts: {', '.join(scope['hosts'])}." if scope.get("hosts") else ""


class Ssh(ResourceType):
    key = "ssh"
    label = "SSH"
    description = "Run commands on a server, limited by command and host rules."
    icon = "terminal"
    order = 10
    config = Config
    credential = Credential
    needs_credential = True
    destination = ("host", "port", "host_key")
    scopes = (Commands(), Hosts())
    panel = "resources/ssh/_panel.html"

    def operations(self, resource: Resource) -> Sequence[Operation]:
        description = (
            f"Run a shell command on {resource} over SSH. Pipes, && and 2>&1 work; other "
            "redirections, variables and unquoted globs usually do not."
        )
        host = {"type": "string", "description": "Leave out for the resource's own host."}
        return [
            Operation(
                "ssh_execute",
                description,
                arguments(["command"], command={"type": "string"}, host=host),
            )
        ]

    def place(self, resource: Resource) -> str:
        return "{username}@{host}:{port}".format(**resource.config)

    async def test(self, resource: Resource, secret: Secret) -> str:
        from resources.types.ssh import client

        async with client.connect(resource.config, secret):
            return f"Connected to {self.place(resource)}."

    async def execute(self, call: Call, resource: Resource, secret: Secret) -> Output:
        from resources.types.ssh import client

        async with client.connect(resource.config, secret) as connection:
            return await client.run(connection, call.arguments["command"])


TYPE = Ssh()
