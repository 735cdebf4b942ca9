"""HTTP API: the operations of an OpenAPI document, as tools."""

import asyncio
import re
from base64 import b64encode
from typing import Any

from rest_framework import serializers
from yarl import URL

from bots.tools import Output, ToolError
from monstrum.core import outbound, schema
from monstrum.core.errors import Invalid
from resources.models import Credential as StoredCredential
from resources.models import Resource
from resources.scopes.arguments import Arguments
from resources.types import BoundCall, Operation, ResourceType, Secret
from resources.types.http import openapi, requests

MAX_PASTED = 300_000  # A resource's config is read for every decision.


class Config(schema.Schema):
    base_url = schema.Address(
        label="Base URL",
        max_length=2000,
        help_text="Calls go here and nowhere else, whatever servers the document names.",
        style={"placeholder": "https://shop.example/api/v2"},
    )
    document_url = schema.Address(
        label="URL of the OpenAPI document",
        default="",
        allow_blank=True,
        max_length=2000,
        style={"placeholder": "https://shop.example/openapi.json"},
    )
    document = schema.Text(
        label="Or the document itself",
        default="",
        max_length=MAX_PASTED,
        help_text="OpenAPI 3, as JSON or YAML.",
    )
    auth = schema.Choice(
        [
            ("bearer", "As a bearer token"),
            ("header", "In a header"),
            ("query", "In a query parameter"),
            ("basic", "As a password (HTTP Basic)"),
        ],
        label="Send the key",
        default="bearer",
        style={"width": 6},
    )
    auth_name = serializers.CharField(
        label="Name of the header, parameter or user",
        default="",
        allow_blank=True,
        max_length=200,
        style={"placeholder": "X-API-Key", "width": 6},
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if bool(attrs["document_url"]) == bool(attrs["document"]):
            raise Invalid({"document_url": "Give either the document's URL or the document."})
        if attrs["auth"] != "bearer" and not attrs["auth_name"]:
            raise Invalid({"auth_name": "Say under which name the key is sent."})
        if attrs["auth"] == "header" and not re.fullmatch(r"[\w-]+", attrs["auth_name"], re.A):
            raise Invalid({"auth_name": "A header's name has letters, digits and dashes only."})
        return attrs


class Credential(schema.Schema):
    api_key = schema.Secret(label="Key or password", help_text="Leave empty if the API needs none.")


class Http(ResourceType):
    key = "http"
    label = "HTTP API"
    description = "Turn the operations of an OpenAPI document into tools, ticked one by one."
    icon = "webhook"
    order = 35
    config = Config
    credential = Credential
    destination = ("base_url", "auth", "auth_name")
    scopes = (Arguments(),)
    discovers = True
    check_seconds = 3600

    def place(self, resource: Resource) -> str:
        return resource.config["base_url"]

    def reveal(self, credential: StoredCredential) -> Secret:
        secret = credential.reveal()
        if key := secret.get("api_key"):
            # HTTP Basic encodes the password after the user's name, at any of three alignments.
            raw = key.encode()
            secret["encoded"] = [
                b64encode(raw[skip:]).decode().rstrip("=") for skip in range(3) if len(raw) > 6
            ]
            secret["in_query"] = URL().with_query(k=key).raw_query_string.removeprefix("k=")
        return secret

    async def discover(self, resource: Resource, secret: Secret) -> list[Operation]:
        config = resource.config
        source = config["document"] or await self._download(config, secret)
        reserved = config["auth_name"] if config["auth"] in ("header", "query") else ""
        return await asyncio.to_thread(openapi.operations, source, reserved)

    async def test(self, resource: Resource, secret: Secret) -> str:
        count = len(await self.discover(resource, secret))
        reply = await requests.send(resource.config, secret, "HEAD", URL(self.place(resource)))
        if reply.status == 401:
            raise ToolError(
                "The API rejected the credential (401). Check the key and how it is sent."
            )
        return f"The API answers (status {reply.status} at its base URL). Operations: {count}."

    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        return await requests.call(call, resource, secret)

    async def _download(self, config: dict[str, Any], secret: Secret) -> str:
        url = URL(config["document_url"])
        own = url.origin() == URL(config["base_url"]).origin()
        # A key in the query would follow a redirect that keeps the query.
        redirects = 0 if own and secret and config["auth"] == "query" else outbound.MAX_REDIRECTS
        reply = await requests.send(config, secret if own else {}, "GET", url, redirects=redirects)
        if reply.status != 200:
            raise ToolError(f"The document's URL answers with status {reply.status}. Check it.")
        return requests.text_of(reply)


TYPE = Http()
