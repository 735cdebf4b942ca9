"""A resource type is one declaration, from which its forms, validation and checks all follow.

Each folder here exports one as `TYPE`. Other packages use the `monstrum.resource_types` entry point.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bots.tools import Call, Output, RunContext
from monstrum.core.actor import Actor
from monstrum.core.registry import Registry
from monstrum.core.schema import Schema
from resources.models import Binding, Credential, Resource
from resources.scopes.base import Scope

Secret = dict[str, Any]


@dataclass(frozen=True)
class Operation:
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool = False
    # JSON that the executor needs, such as a method and a path. A change to it needs review too.
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Limit:
    """The `scope` of a binding, or of an entry of a delegate scope, that admitted a call."""

    key: str  # Stable, for counting use against it: the `Proposal.key` of its check.
    scope: dict[str, Any]
    ask: Sequence[str] = ()


@dataclass(frozen=True)
class BoundCall(Call):
    """What is only known while a call runs, such as a redirect, must fit all of its `limits`."""

    operation: Operation
    binding: Binding
    limits: Sequence[Limit]  # The binding's first, then those of the callers.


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
    # Operations with an allowance per binding. No aid proposes a new binding for them.
    rationed: Sequence[str] = ()
    # True when the tools come from `discover`. They must then be ticked in a binding, one by one.
    discovers = False
    panel = ""  # A template for the resource's page.
    prefetch: Sequence[str] = ()  # What `status` reads, for lists to fetch with the resources.
    addable = True  # False when its resources are made by something else than the console's form.
    timeout_seconds = 60  # A new resource's.
    own_timeout = False  # True when `execute` enforces the resource's timeout itself.
    repeatable = False  # True when `execute` has one effect per `Call.id`, however often it runs.
    check_seconds: int | None = None  # How often it is tested, or rediscovered, unasked.

    def ready(self) -> None:  # noqa: B027
        """Register anything else that the type brings."""

    def operations(self, resource: Resource) -> Sequence[Operation]:
        """The tools of a type that does not discover them."""
        return ()

    def place(self, resource: Resource) -> str:
        """Where it is, in a few words, for lists."""
        return ""

    def panel_context(self, resource: Resource) -> dict[str, Any]:
        """More for the `panel` template, which has `resource` and `credentials`."""
        return {}

    def grantable(self, binding: Binding, operation: Operation) -> bool:
        """Whether this binding can grant an operation that it ticks. Go by the binding alone."""
        return True

    def offered(self, context: RunContext, resource: Resource, operation: Operation) -> bool:
        """Whether a granted operation exists in this run. Asked for every decision."""
        return True

    def moved(self, old: dict[str, Any], new: dict[str, Any]) -> bool:
        """Whether the new config would send a credential where the old one did not."""
        return any((old.get(key) or None) != (new.get(key) or None) for key in self.destination)

    def settle(self, actor: Actor, resource: Resource, config: dict[str, Any]) -> dict[str, Any]:
        """The config to store, given the validated one. In the transaction; may raise `Invalid`."""
        return config

    def shown_config(self, resource: Resource) -> dict[str, Any]:
        """The config as the form, the API and an export show it: the reverse of `settle`."""
        return resource.config

    def stored(self, actor: Actor, resource: Resource) -> None:  # noqa: B027
        """Called in the transaction that creates or changes a resource."""

    def deleting(self, actor: Actor, resource: Resource) -> None:  # noqa: B027
        """Called in the transaction that deletes a resource, just before. May raise `Refused`."""

    def status(self, resource: Resource) -> tuple[bool, str] | None:
        """Whether it works now, and why, for a type that knows without being tested."""
        return None

    def warning(self, actor: Actor, binding: Binding) -> str:
        """Why a valid binding will not do what its author expects."""
        return ""

    def warnings(self, actor: Actor, bindings: Sequence[Binding]) -> list[str]:
        """One `warning` for each. Override this instead, to read the database once for a list."""
        return [self.warning(actor, each) for each in bindings]

    def reveal(self, credential: Credential) -> Secret:
        """What `test`, `discover` and `execute` get. Every text in it is scrubbed from results."""
        return credential.reveal()

    async def discover(self, resource: Resource, secret: Secret) -> list[Operation] | None:
        """Raises `ToolError`. An operation's `read_only` counts as a hint only.

        None keeps what is stored. Tools that arrive by themselves go to `discovery.store`.
        """
        return None

    @abstractmethod
    async def test(self, resource: Resource, secret: Secret) -> str:
        """Say what works, or raise `ToolError` with the cause and the next step."""

    @abstractmethod
    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        """Run a call that the Guardian has allowed."""


types = Registry[ResourceType]()
