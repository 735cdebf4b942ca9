"""Every write to resources and their credentials."""

from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused, at
from monstrum.core.schema import validate
from monstrum.core.secrets import seal
from resources import discovery, health
from resources.health import contact as contact
from resources.models import Binding, Credential, Resource
from resources.schemas import CredentialSchema, ResourceSchema, in_workspace, type_named
from resources.types import Operation, ResourceType, Secret, types
from resources.types.bot import mentions


def visible_resources(actor: Actor) -> QuerySet[Resource]:
    if not (actor.can("resources.manage") or actor.can("resources.bind")):
        actor.require("resources.view")
    return in_workspace(actor)


def get_resource(actor: Actor, name: str) -> Resource:
    return get_object_or_404(visible_resources(actor), name=name)


def get_credential(actor: Actor, resource: str, pk: int) -> Credential:
    return get_object_or_404(get_resource(actor, resource).credentials, pk=pk)


@dataclass
class Draft:
    """A validated change, with what discovery found, ready to be stored."""

    resource: Resource | None
    values: dict[str, Any]
    secrets: dict[str, Secret]  # By credential name.
    found: list[Operation] | None = None
    moved: bool = False  # Its credentials now go somewhere else.


def prepare(
    *,
    workspace_id: int | None,
    resource: Resource | None,
    data: dict[str, Any],
    keep_secrets: bool = False,
    rediscover: bool = False,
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

    stored = {each.name: each for each in resource.credentials.all()} if resource else {}
    secrets = _clean_secrets(kind, values.pop("credentials", []), stored)
    moved = bool(resource and kind.moved(resource.config, config))
    stale = {name for name, each in stored.items() if each.keys} - secrets.keys()
    if moved and stale and not keep_secrets:
        message = f"Where it is sent has changed, so enter the credential again: {', '.join(sorted(stale))}."
        raise Invalid({"credentials": message})

    draft = Draft(resource, values, secrets, moved=moved)
    if kind.discovers and (rediscover or secrets or not resource or config != resource.config):
        probe = Resource(
            pk=resource.pk if resource else None,
            workspace_id=workspace_id,  # type: ignore[misc]
            name=values.get("name") or str(resource),
            type=kind.key,
            config=config,
        )
        secret = _probing_secret(draft)
        draft.found = contact(kind.discover(probe, secret), secret)
    return draft


def _clean_secrets(
    kind: ResourceType, entries: list[dict[str, Any]], stored: dict[str, Credential]
) -> dict[str, Secret]:
    secrets = {}
    for index, entry in enumerate(entries):
        name = entry.get("name", "default")
        name = next((each for each in stored if each.casefold() == name.casefold()), name)
        if name in secrets:
            raise Invalid({"credentials": f"{name} is listed twice."})
        if entry.get("secret") or name not in stored:
            with at("credentials", index, "secret"):
                if kind.credential is None:
                    raise Invalid(f"A resource of type {kind.key} takes no credential.")
                clean = validate(kind.credential, entry.get("secret", {}))
                secrets[name] = {key: value for key, value in clean.items() if value}
    return secrets


def _probing_secret(draft: Draft) -> Secret:
    """Tools are always listed with the same credential, as a server may show each its own."""
    first = health.first_credential(draft.resource) if draft.resource else None
    if first is None:
        return next(iter(draft.secrets.values()), {})
    if first.name in draft.secrets:
        return draft.secrets[first.name]
    if draft.moved:
        first.tokens = ""
    return health.secret_of(first)


@transaction.atomic
def store(*, actor: Actor, draft: Draft) -> Resource:
    actor.require("resources.manage")
    resource = draft.resource or Resource(workspace_id=actor.workspace_id)
    values, old_name = dict(draft.values), resource.name
    kind = types[values["type"]]
    if draft.resource:
        # What was checked in `prepare` holds only for the destination that it saw.
        now = Resource.objects.select_for_update(no_key=True).filter(pk=resource.pk).first()
        if now is None or now.config != resource.config:
            raise Refused(f"Someone changed {resource} at the same moment. Try again.")
    else:
        values.setdefault("timeout_seconds", kind.timeout_seconds)
        values["discovered"] = discovery.merge([], draft.found or [])
    if "config" in values:
        with at("config"):
            values["config"] = kind.settle(actor, resource, values["config"])
    audit.save(actor, "resource", resource, values)
    if draft.resource and draft.found is not None:
        discovery.store(actor=actor, resource=resource, found=draft.found)
    if draft.resource and resource.name != old_name:
        mentions.rename(actor, resource, old_name)
    names = {each.name for each in discovery.operations_of(resource, hidden=True)}
    for name in set(values.get("read_only_tools", ())) - names:
        if not discovery.undiscovered(resource):
            raise Invalid({"read_only_tools": f"{resource} has no tool named {name}."})
    if draft.moved:
        resource.credentials.update(tokens="", reconnect=False)
    for name, secret in draft.secrets.items():
        store_credential(actor, resource, name, secret)
    kind.stored(actor, resource)
    if draft.found is not None:
        health.record(resource, True, health.listed(draft.found))
    elif draft.moved or not draft.resource:
        health.record(resource, None, "")
    return resource


def store_credential(actor: Actor, resource: Resource, name: str, secret: Secret) -> None:
    credential = resource.credentials.filter(name=name).first() or Credential(resource=resource)
    sealed = seal(secret, credential.owner, previous=credential.secret)
    values: dict[str, Any] = {"name": name, "secret": sealed, "keys": sorted(secret)}
    if credential.tokens and sealed != credential.secret:
        values |= {"tokens": "", "reconnect": False}
    audit.save(actor, "credential", credential, values)
    if resource.credentials.count() == 1:
        resource.bindings.filter(credential=None).update(credential=credential)


def save_resource(*, actor: Actor, resource: Resource | None, data: dict[str, Any]) -> Resource:
    actor.require("resources.manage")
    return store(
        actor=actor, draft=prepare(workspace_id=actor.workspace_id, resource=resource, data=data)
    )


def save_credential(
    *, actor: Actor, resource: Resource, credential: Credential | None, data: dict[str, Any]
) -> Credential:
    """Add a credential, or replace one's secret."""
    actor.require("resources.manage")
    entry = validate(
        CredentialSchema, {**({"name": credential.name} if credential else {}), **data}
    )
    named = resource.credentials.filter(name__iexact=entry["name"])
    if named.first() != credential:
        raise Invalid(
            {"name": "A credential keeps its name." if credential else "This name is taken."}
        )
    try:
        save_resource(actor=actor, resource=resource, data={"credentials": [entry]})
    except Invalid as error:
        detail: Any = error.detail
        raise Invalid(detail.get("credentials", [detail])[0]) from None
    return named.get()


@transaction.atomic
def delete_resource(*, actor: Actor, resource: Resource) -> None:
    actor.require("resources.manage")
    if users := _holders(resource.bindings.all()):
        raise Refused(f"{resource} is bound to {users}. Unbind it there first.")
    if naming := mentions.of(resource.workspace_id, resource.name):
        callers = ", ".join(map(str, naming))
        raise Refused(f"{resource} is in the delegate scope of {callers}. Remove it there first.")
    if kind := types.get(resource.type):
        kind.deleting(actor, resource)
    audit.delete(actor, "resource", resource)


@transaction.atomic
def delete_credential(*, actor: Actor, credential: Credential) -> None:
    actor.require("resources.manage")
    if users := _holders(credential.bindings.all()):
        raise Refused(f"{credential} is used by {users}. Choose another credential there first.")
    audit.delete(actor, "credential", credential)


def _holders(bindings: QuerySet[Binding]) -> str:
    return ", ".join(sorted({each.holder.name for each in bindings.select_related("bot", "role")}))
