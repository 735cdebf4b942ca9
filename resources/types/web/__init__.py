"""Web Access: pages as readable text, and a search engine."""

import ipaddress
from collections.abc import Sequence
from typing import Any

from bots.tools import Output
from monstrum.core import schema
from monstrum.core.errors import Invalid
from resources.models import Resource
from resources.types import BoundCall, Operation, ResourceType, Secret, arguments
from resources.types.web import fetching, search
from resources.types.web.domains import Domains
from resources.types.web.search import ENGINES


def _network(text: str) -> None:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise Invalid(f"{text} is not a network. Write it like 10.0.0.0/16.") from None


class Config(schema.Schema):
    search_engine = schema.Choice(
        [(key, engine.label) for key, engine in ENGINES.items()],
        default="duckduckgo",
        style={"width": 4},
    )
    search_url = schema.Address(
        label="Address of the engine",
        default="",
        allow_blank=True,
        max_length=2000,
        help_text="SearXNG needs one. For the others, leave it empty.",
        style={"placeholder": "https://searx.example.org", "width": 8},
    )
    private_networks = schema.Lines(
        "10.0.0.0/16",
        each=_network,
        default=list,
        help_text="Bots reach public addresses only, and the networks listed here, one per line.",
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        engine = ENGINES[attrs["search_engine"]]
        # The form still shows the last engine's own address when another is chosen.
        if attrs["search_url"] in ("", *(each.url for each in ENGINES.values())):
            attrs["search_url"] = engine.url
        if not attrs["search_url"]:
            raise Invalid({"search_url": f"Enter the address of your {engine.label} server."})
        return attrs


class Credential(schema.Schema):
    api_key = schema.Secret(
        label="API key", help_text="For Brave or Tavily. It is never sent with a fetch."
    )


_OPERATIONS = (
    # Not read-only: a URL carries whatever the model puts into it.
    Operation(
        "web_fetch",
        "Read a web page as text. Give a URL exactly as you found it: any other may need approval.",
        arguments(
            ["url"],
            url={"type": "string", "maxLength": 8000},
            offset={"type": "integer", "minimum": 0, "description": "To read on in a long page."},
        ),
    ),
    Operation(
        "web_search",
        "Search the web. Returns titles, URLs and snippets.",
        arguments(["query"], query={"type": "string", "pattern": r"\S", "maxLength": 400}),
        read_only=True,
    ),
)


class Web(ResourceType):
    key = "web"
    label = "Web Access"
    description = "Search the web and read pages, limited by domain rules."
    icon = "globe"
    order = 30
    config = Config
    credential = Credential
    destination = ("search_engine", "search_url")
    scopes = (Domains(),)

    def operations(self, resource: Resource) -> Sequence[Operation]:
        return _OPERATIONS

    def place(self, resource: Resource) -> str:
        return ", ".join(["public sites", *resource.config["private_networks"]])

    async def test(self, resource: Resource, secret: Secret) -> str:
        hits = await search.search(resource.config, secret, "weather")
        return f"{ENGINES[resource.config['search_engine']].label} gave {len(hits)} results."

    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        if call.operation.name == "web_fetch":
            return await fetching.fetch(call, resource)
        query = call.arguments["query"]
        hits = await search.search(resource.config, secret, query)
        text = "\n\n".join(f"{hit.title}\n{hit.url}\n{hit.snippet}".strip() for hit in hits)
        return Output(text or "No results.", data={"web_query": query})


TYPE = Web()
