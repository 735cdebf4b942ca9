"""A proposed binding, which the Guardian judges before anyone is shown it."""

import difflib
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bots.models import Bot
from bots.runtime import guardian
from monstrum.core import yamlfile
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from resources import bindings, grants
from resources.aids.log import Past
from resources.models import Binding
from resources.schemas import binding_values


@dataclass(frozen=True)
class Proposed:
    title: str
    binding: Binding | None  # None for a new one.
    after: dict[str, Any] | None  # None to unbind.
    note: str = ""

    @property
    def before(self) -> dict[str, Any] | None:
        return bindings.describe(self.binding) if self.binding else None

    @property
    def id(self) -> str:
        """Names exactly this change, so that what is applied is what was shown."""
        facts = [self.binding and self.binding.pk, self.before, self.after]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]

    @property
    def diff(self) -> str:
        old, new = (_lines(each) for each in (self.before, self.after))
        lines = [*difflib.unified_diff(old, new, lineterm="", n=len(old))][3:]
        return "\n".join(f"{line[0]} {line[1:]}" for line in lines)

    def apply(self, actor: Actor, bot: Bot) -> None:
        if self.after:
            bindings.save_binding(actor=actor, holder=bot, binding=self.binding, data=self.after)
        elif self.binding:
            bindings.unbind(actor=actor, binding=self.binding)


def verdicts(
    actor: Actor,
    binding: Binding | None,
    data: dict[str, Any],
    calls: Sequence[Past],
    tainted: bool,
) -> list[str]:
    """What this binding alone would say to each call. One that cannot be saved denies them all."""
    try:
        draft = Binding(pk=binding.pk if binding else 0, **binding_values(actor, data))
    except Invalid:
        return ["deny"] * len(calls)
    held = grants.holdings_of([draft])
    said: list[str] = []
    for call in calls:
        context = replace(call.context(actor.workspace_id), tainted=tainted)
        said.append(
            guardian.decide(context, held.offered(context), call.tool, call.arguments).verdict
        )
    return said


def cleaned(actor: Actor, data: dict[str, Any]) -> dict[str, Any]:
    return bindings.describe(Binding(**binding_values(actor, data)))


def merged(scope: dict[str, Any], changes: dict[str, Any], depth: int = 2) -> dict[str, Any]:
    """Rules that are keyed, such as those on arguments, stay unless they are replaced."""
    deeper = {
        key: merged(scope[key], value, depth - 1)
        for key, value in changes.items()
        if depth and isinstance(value, dict) and isinstance(scope.get(key), dict)
    }
    return {**scope, **changes, **deeper}


def _lines(data: dict[str, Any] | None) -> list[str]:
    defaults = {f.name: f.get_default() for f in Binding._meta.fields}
    shown = {key: value for key, value in (data or {}).items() if value != defaults[key]}
    lines = []
    for key, value in {**shown.pop("scope", {}), **shown}.items():
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            lines += [f"{key}:", *(f"  {each}" for each in value)]
        else:
            lines += yamlfile.dump({key: json.loads(json.dumps(value))}).splitlines()
    return lines
