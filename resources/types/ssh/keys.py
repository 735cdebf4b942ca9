"""Shows an administrator the key that a server presents. A run never pins one."""

from monstrum.core.actor import Actor
from monstrum.core.errors import Refused
from resources.models import Resource
from resources.services import contact


def scan(*, actor: Actor, resource: Resource) -> dict[str, str]:
    from resources.types.ssh import client

    actor.require("resources.manage")
    if resource.type != "ssh":
        raise Refused("Only an SSH resource has a host key.")
    key = contact(client.scan(resource.config), {})
    return {"host_key": key, "fingerprint": client.fingerprint(key)}
