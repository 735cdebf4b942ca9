"""Shows an administrator the keys that servers present. A run never pins one."""

import copy
from collections.abc import Mapping
from typing import Any

from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused
from resources import health, services
from resources.models import Resource
from resources.types.ssh import fleet

_SCAN_SECONDS = 50  # The jump host's key, logging in to it, then all hosts at once.


def scan(*, actor: Actor, resource: Resource) -> list[dict[str, str]]:
    """Each host with its `state`: pinned, new, changed or failed."""
    from resources.types.ssh import client

    _require(actor, resource)
    hosts = fleet.hosts_of(resource)
    jump = hosts[0].jump
    secret = health.secret_of(health.first_credential(resource)) if jump else {}

    async def read() -> list[Any]:
        first = await client.scan([jump], {}) if jump else []
        return first + await client.scan(hosts, secret)

    found = []
    keys = health.contact(read(), secret, _SCAN_SECONDS)
    for host, key in zip(fleet.everything(resource), keys, strict=True):
        row = {"name": host.name, "place": host.place}
        if isinstance(key, str):
            state = "pinned" if key == host.host_key else "changed" if host.host_key else "new"
            row |= {"state": state, "host_key": key, "fingerprint": client.fingerprint(key)}
        else:
            row |= {"state": "failed", "error": str(key)}
        found.append(row)
    return found


def pin(*, actor: Actor, resource: Resource, keys: Mapping[str, str]) -> None:
    """Pin keys by `host:port`. To replace one, the credential must be entered again instead."""
    _require(actor, resource)
    if not keys:
        raise Invalid("Choose at least one key to pin.")
    config, hosts = copy.deepcopy(resource.config), fleet.everything(resource)
    for place in keys.keys() - {host.place for host in hosts}:
        raise Invalid(f"{place} is not a host of {resource}. Scan again.")
    entries = [*filter(None, [config.get("jump")]), config, *config.get("more_hosts", ())]
    for host, entry in zip(hosts, entries, strict=True):
        entry["host_key"] = keys.get(host.place, host.host_key)
    services.save_resource(actor=actor, resource=resource, data={"config": config})


def _require(actor: Actor, resource: Resource) -> None:
    actor.require("resources.manage")
    if resource.type != "ssh":
        raise Refused("Only an SSH resource has host keys.")
