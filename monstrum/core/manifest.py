"""Applies and exports manifests. Apps register the sections; each calls its own services."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from django.db import transaction

from monstrum.core import yamlfile
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, at
from monstrum.core.registry import Registry
from monstrum.core.schema import unknown_key

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


@dataclass
class Applying:
    """One application of a manifest."""

    environment: Mapping[str, str] | None  # Only the command line has one.
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    prepared: dict[Any, Any] = field(default_factory=dict)
    later: list[Callable[[], object]] = field(default_factory=list)  # Run after all sections.

    def secrets(self, values: Any, *place: str, stored: bool) -> Any:
        """Expand the `${NAME}` references in a mapping of secret values.

        The reference that `export` wrote for this place keeps a `stored` secret when it has no
        value: that key is left out, which every service reads as "unchanged".
        """
        if not isinstance(values, dict):
            return values
        expanded = {}
        for key, value in values.items():
            name = (exported := reference(*place, str(key)))[2:-1]
            if not (stored and value == exported and name not in (self.environment or {})):
                with at(key):
                    expanded[key] = (
                        _REFERENCE.sub(self._look_up, value) if isinstance(value, str) else value
                    )
        return expanded

    def _look_up(self, match: re.Match[str]) -> str:
        if self.environment is None:
            raise Invalid(f"Only the command line expands {match[0]}. Enter the value itself.")
        if match[1] not in self.environment:
            raise Invalid(
                f"The environment variable {match[1]} is not set. Set it and apply again."
            )
        return self.environment[match[1]]


@dataclass(frozen=True)
class Section:
    apply: Callable[[Actor, Any, Applying], object]
    export: Callable[[Actor], Any]  # An empty result is left out.
    permission: str  # Needed to export it.
    # Network work, such as discovery, done before the transaction. The workspace may be new.
    prepare: Callable[[int | None, Any, Applying], object] | None = None
    # Whether exporting it would hold up a page.
    large: Callable[[Actor], bool] = lambda actor: False


# Applied in order: providers 10, bots 20, resources 30, then what refers to those.
sections = Registry[Section]()


def reference(*place: str) -> str:
    """The `${NAME}` that stands for a secret. Different places give different names."""
    *names, key = (part.lower() for part in place)
    words = [re.sub("[^a-z0-9]+", "_", name) for name in names]
    if not all(name.isascii() and name.isalnum() for name in names):
        words.append(hashlib.sha256("/".join(names).encode()).hexdigest()[:4])
    return "${" + "_".join([*words, key]).upper() + "}"


def entries(items: Any, key: str = "name") -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the numbered items of a list of mappings, each with a different `key`."""
    if not isinstance(items, list):
        raise Invalid("Expected a list. Start each item with a dash.")
    seen = set()
    for index, item in enumerate(items):
        with at(index):
            if not isinstance(item, dict) or not (name := str(item.get(key) or "").strip()):
                raise Invalid({key: f"Each item needs a {key}."})
            if name.casefold() in seen:
                raise Invalid({key: f"{name} is listed twice."})
        seen.add(name.casefold())
        yield index, {**item, key: name}


def parse(source: bytes | str) -> dict[str, Any]:
    document = yamlfile.load(source)
    if not isinstance(document, dict):
        raise Invalid("A manifest is a mapping with keys such as providers, resources and bots.")
    for key in document.keys() - {"workspace", *sections}:
        raise Invalid({str(key): unknown_key(key, ["workspace", *sections])})
    return document


def apply(
    get_actor: Callable[[], Actor],
    document: Mapping[str, Any],
    *,
    workspace_id: int | None,
    environment: Mapping[str, str] | None = None,
    dry_run: bool = False,
) -> Applying:
    """All or nothing. `get_actor` is called inside the transaction: it may make the workspace."""
    applying = Applying(environment)
    given = [(key, section) for key, section in sections.items() if document.get(key) is not None]
    for key, section in given:
        if section.prepare:
            with at(key):
                section.prepare(workspace_id, document[key], applying)
    with transaction.atomic():
        actor = replace(get_actor(), journal=applying.changes)
        for key, section in given:
            with at(key):
                section.apply(actor, document[key], applying)
        for step in applying.later:
            step()
        transaction.set_rollback(dry_run)
    return applying


def export(actor: Actor, workspace: str) -> str:
    document = {"workspace": workspace}
    for key, section in sections.items():
        if actor.can(section.permission) and (value := section.export(actor)):
            document[key] = value
    return yamlfile.dump(document)
