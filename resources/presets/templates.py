"""Templates of the Create Bot page. Each fills in a manifest entry, applied with the actor's rights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404
from rest_framework import serializers

from bots.models import Bot
from bots.services import save_with_parts
from monstrum.core.actor import Actor
from monstrum.core.console import ConsoleRequest, Panel
from monstrum.core.errors import Invalid
from monstrum.core.registry import Registry
from monstrum.core.schema import Named, Schema, validate
from resources.models import Resource
from resources.presets.pickers import platform_resource
from resources.schemas import in_workspace


@dataclass(frozen=True)
class Need:
    """A resource that a template asks for, under the key of its type."""

    type: str
    label: str
    grants: str  # What `binding` allows, in words.
    binding: Mapping[str, Any]
    many: bool = False
    required: bool = True


@dataclass(frozen=True)
class Template:
    label: str
    description: str
    settings: Mapping[str, Any]
    needs: Sequence[Need]
    built_in: Mapping[str, Any] = field(default_factory=dict)  # Its binding of the built-in tools.
    next_step: str = ""


templates = Registry[Template]()


def available(actor: Actor) -> Mapping[str, Template]:
    actor.require("bots.manage")
    actor.require("resources.bind")
    return templates


def get(actor: Actor, key: str) -> Template:
    if key not in available(actor):
        raise Http404
    return templates[key]


def candidates(need: Need, actor: Actor) -> QuerySet[Resource]:
    return in_workspace(actor).filter(type=need.type)


def schema_of(template: Template) -> type[Schema]:
    fields: dict[str, Any] = {"name": serializers.CharField(max_length=100, default=template.label)}
    for need in template.needs:
        empty: dict[str, Any] = {"allow_empty" if need.many else "allow_null": not need.required}
        fields[need.type] = Named(
            partial(candidates, need),
            many=need.many,
            required=need.required,
            label=need.label,
            help_text=need.grants,
            **empty,
        )
    return type("TemplateSchema", (Schema,), fields)


@transaction.atomic
def create_bot(*, actor: Actor, key: str, data: Any) -> Bot:
    template = get(actor, key)
    values, bindings = validate(schema_of(template), data, actor=actor), []
    for need in template.needs:
        chosen = values.get(need.type)
        for resource in filter(None, chosen if isinstance(chosen, list) else [chosen]):
            if resource.credentials.count() > 1:
                text = f"{resource} has several credentials. Create a blank bot, and bind it there."
                raise Invalid({need.type: text})
            bindings.append({"resource": resource.name, **need.binding})
    if template.built_in:
        bindings.append({"resource": platform_resource(actor).name, **template.built_in})
    entry = {"name": values["name"], "description": template.description, **template.settings}
    return save_with_parts(actor=actor, bot=None, data={**entry, "bindings": bindings})


def _listed(request: ConsoleRequest) -> dict[str, Any] | None:
    return {"templates": list(templates.items())} if request.actor.can("resources.bind") else None


panel = Panel("bot.create", "presets/_templates.html", _listed)
