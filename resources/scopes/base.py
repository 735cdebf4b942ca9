"""A scope is one kind of limit in a binding: how it is entered, and what it admits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rest_framework.fields import Field

from bots.tools import Arguments, Match, RunContext
from resources.models import Resource


@dataclass(frozen=True)
class Proposal:
    """A call that awaits the Guardian's decision."""

    context: RunContext
    resource: Resource
    operation: str
    arguments: Arguments
    key: str = ""  # Names the binding or delegate entry whose rules these are.


@dataclass(frozen=True)
class Used:
    """A call from the log."""

    operation: str
    arguments: Arguments


class Scope(ABC):
    @abstractmethod
    def fields(self, resource: Resource) -> dict[str, Field]:
        """The keys that it owns in a binding's `scope`, with their validation."""

    @abstractmethod
    def compile(self, scope: dict[str, Any], ask: list[str]) -> Any:
        """The rules, ready for `check`. `ask` holds the entries that are not operations."""

    @abstractmethod
    def check(self, rules: Any, proposal: Proposal) -> Match | None:
        """Raise `Denied`, or say how the call fits. None when the scope has nothing to add."""

    def describe(self, scope: dict[str, Any]) -> str:
        """The limits in a sentence, for the model and for people."""
        return ""

    def accepts_ask(self, rule: str) -> bool:
        """Whether this entry of a binding's `ask` is one of its rules. May raise `Invalid`."""
        return False

    def narrowest(self, resource: Resource, calls: Sequence[Used]) -> dict[str, Any]:
        """Values for its keys that admit these calls and little else. A key left out stays."""
        return {}

    def widen(self, resource: Resource, scope: dict[str, Any], call: Used) -> dict[str, Any]:
        """Values for its keys that admit what `scope` does, and also a call that it refuses."""
        return {
            key: [*dict.fromkeys([*scope.get(key, ()), *rules])]
            for key, rules in self.narrowest(resource, [call]).items()
            if isinstance(rules, list)
        }
