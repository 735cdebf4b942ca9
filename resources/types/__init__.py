"""A resource type is one declaration, from which its forms, validation and checks all follow.

Each folder here exports one as `TYPE`. Other packages use the `monstrum.resource_types` entry point.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bots.tools import Call, Output
from monstrum.core.registry import Registry
from monstrum.core.schema import Schema
from resources.models import Resource
from resources.scopes.base import Scope

Secret = dict[str, Any]


@dataclass(frozen=True)
class Operation:
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool = False


def arguments(required: Sequence[str], **properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an operation that takes exactly these arguments."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


class ResourceType(ABC):
    key: str
    label: str
    description: str
    icon = "plug"
    order = 50

    config: type[Schema] = Schema
    credential: type[Schema] | None = None  # A schema of `Secret` fields.
    needs_credential = False
    # The config keys that say where a credential is sent. To change one is to enter it again.
    destination: Sequence[str] = ()
    scopes: Sequence[Scope] = ()
    # True when the tools come from `discover`. They must then be ticked in a binding, one by one.
    discovers = False
    panel = ""  # A template for the resource's page.

    def ready(self) -> None:  # noqa: B027
        """Register anything else that the type brings."""

    def operations(self, resource: Resource) -> Sequence[Operation]:
        """The tools of a type that does not discover them."""
        return ()

    def place(self, resource: Resource) -> str:
        """Where it is, in a few words, for lists."""
        return ""

    async def discover(self, resource: Resource, secret: Secret) -> list[Operation]:
        """Raises `ToolError`. An operation's `read_only` counts as a hint only."""
        return []

    @abstractmethod
    async def test(self, resource: Resource, secret: Secret) -> str:
        """Say what works, or raise `ToolError` with the cause and the next step."""

    @abstractmethod
    async def execute(self, call: Call, resource: Resource, secret: Secret) -> Output:
        """Run a call that the Guardian has allowed."""


types = Registry[ResourceType]()
