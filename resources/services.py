"""Every write to resources and their credentials."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from bots.tools import ToolError
from monstrum.audit import log as audit
from monstrum.core import loop
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused, at
from monstrum.core.schema import validate
from monstrum.core.secrets import UnreadableSecret, scrub, seal
from resources import discovery
from resources.models import Credential, Resource
from resources.schemas import ResourceSchema, in_workspace, type_named
from resources.types import Operation, Secret, types

T = TypeVar("T")

CONTACT_SECONDS = 30


def visible_resources(actor: Actor) -> QuerySet[Resource]:
    if not (actor.can("resources.manage") or actor.can("resources.bind")):
        actor.require("resources.view")
    return in_workspace(actor)


def get_resource(actor: Actor, name: str) -> Resource:
    return get_object_or_404(visible_resources(actor), name=name)


@dataclass
class Draft:
    """A validated change, with what discovery found, ready to be stored."""

    resource: Resource | None
    values: dict[str, Any]
    secrets: dict[str, Secret]  # By credential name.
    found: list[Operation] | None = None


def prepare(
    *,
    workspace_id: int | None,
    resource: Resource | None,
    data: dict[str, Any],
    keep_secrets: bool = False,
) -> Draft:
    """Validate, and discover the tools. This talks to the network: call it outside transactions."""
    others = Resource.objects.filter(workspace=workspace_id or 0)
    values = validate(ResourceSchema, data, resource, others=others)
    kind = type_named(values.get("type", resource.type if resource else ""))
    if resource and kind.key != resource.type:
        raise Invalid(
            {"type": f"{resource} is of type {resource.type}. Use another name for a new type."}
        )
    values["type"] = kind.key
    if "config" in values or not resource:
        with at("config"):
            values["config"] = validate(
                kind.config, values.get("config", {}), workspace_id=workspace_id
            )
    config = values.get("config", resource.config if resource else {})

    stored = (
        {credential.name: credential for credential in resource.credentials.all()}
        if resource
        else {}
    )
    secrets = {}
    for index, entry in enumerate(values.pop("credentials", [])):
        name = entry.get("name", "default")
        if entry.get("secret") or name not in stored:
            with at("credentials", index, "secret"):
                if kind.credential is None:
                    raise Invalid(f"A resource of type {kind.key} takes no credential.")
                clean = validate(kind.credential, entry.get("secret", {}))
                secrets[name] = {key: value for key, value in clean.items() if value}
    moved = resource and any(
        resource.config.get(k) and resource.config[k] != config.get(k) for k in kind.destination
    )
    if moved and not keep_secrets and (stale := stored.keys() - secrets.keys()):
        message = f"Where it is sent has changed, so enter the credential again: {', '.join(sorted(stale))}."
        raise Invalid({"credentials": message})

    draft = Draft(resource, values, secrets)
    if kind.discovers:
        probe = Resource(
            pk=resource.pk if resource else None, workspace_id=workspace_id, config=config
        )  # type: ignore[misc]
        probe.name = values["name"] if "name" in values else str(resource)
        secret = next(iter(secrets.values())) if secrets else _first_secret(resource)
        draft.found = contact(kind.discover(probe, secret), secret)
    return draft


@transaction.atomic
def store(*, actor: Actor, draft: Draft) -> Resource:
    actor.require("resources.manage")
    resource = draft.resource or Resource(workspace_id=actor.workspace_id)
    values = dict(draft.values)
    kind = types[values["type"]]
    if "config" in values:
        with at("config"):
            values["config"] = kind.settle(actor, resource, values["config"])
    if not draft.resource:
        values.setdefault("timeout_seconds", kind.timeout_seconds)
        values["discovered"] = discovery.merge([], draft.found or [])
    audit.save(actor, "resource", resource, values)
    if draft.resource and draft.found is not None:
        discovery.store(actor=actor, resource=resource, found=draft.found)
    names = {each.name for each in discovery.operations_of(resource, hidden=True)}
    for name in set(values.get("read_only_tools", ())) - names:
        if not discovery.undiscovered(resource):
            raise Invalid({"read_only_tools": f"{resource} has no tool named {name}."})
    for name, secret in draft.secrets.items():
        credential = resource.credentials.filter(name=name).first() or Credential(resource=resource)
        sealed = seal(secret, credential.owner, previous=credential.secret)
        audit.save(
            actor,
            "credential",
            credential,
            {"name": name, "secret": sealed, "keys": sorted(secret)},
        )
        if resource.credentials.count() == 1:
            resource.bindings.filter(credential=None).update(credential=credential)
    kind.stored(actor, resource)
    return resource


def save_resource(*, actor: Actor, resource: Resource | None, data: dict[str, Any]) -> Resource:
    actor.require("resources.manage")
    return store(
        actor=actor, draft=prepare(workspace_id=actor.workspace_id, resource=resource, data=data)
    )


def review_tools(*, actor: Actor, resource: Resource, names: list[str]) -> None:
    discovery.review(actor=actor, resource=resource, seen=dict.fromkeys(names))


@transaction.atomic
def delete_resource(*, actor: Actor, resource: Resource) -> None:
    actor.require("resources.manage")
    if users := sorted(
        {each.holder.name for each in resource.bindings.select_related("bot", "role")}
    ):
        raise Refused(f"{resource} is bound to {', '.join(users)}. Unbind it there first.")
    if kind := types.get(resource.type):
        kind.deleting(actor, resource)
    audit.delete(actor, "resource", resource)


def test_connection(*, actor: Actor, resource: Resource) -> str:
    actor.require("resources.manage")
    secret = _first_secret(resource)
    return contact(types[resource.type].test(resource, secret), secret)


def contact(work: Coroutine[Any, Any, T], secret: Secret) -> T:
    """Wait for a resource on an administrator's behalf. A failure is a refusal with its cause."""
    try:
        return loop.call(asyncio.wait_for(work, CONTACT_SECONDS))
    except ToolError as error:
        raise Refused(scrub(str(error), [secret])) from None
    except TimeoutError:
        raise Refused(
            f"There was no answer within {CONTACT_SECONDS} seconds. Check the address."
        ) from None


def _first_secret(resource: Resource | None) -> Secret:
    credential = resource.credentials.first() if resource else None
    try:
        return credential.reveal() if credential else {}
    except UnreadableSecret as error:
        raise Refused(str(error)) from None
