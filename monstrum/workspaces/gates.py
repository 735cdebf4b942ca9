"""Names the Django groups to which django-guardian opens single objects.

There is one group per user role and one per permission key. Nobody is stored as a member: an
actor's groups follow from its rights of the moment, so they are right behind a scoped token too.
"""

from monstrum.core import live
from monstrum.core.actor import Actor

EVERYTHING = "*"  # In a role: every permission key, also those that are added later.
SUPERUSER = "superuser"  # No role can hold this, so `actor.can` grants it to superusers alone.


def of_role(role_id: int) -> str:
    return f"role:{role_id}"


def of_permission(key: str) -> str:
    return f"permission:{key}"


def of_actor(actor: Actor) -> list[str]:
    return [*map(of_role, actor.role_ids), *map(of_permission, actor.permissions)]


def changed() -> None:
    """Someone may have lost access: have open sockets check again."""
    live.publish("access", {"type": "changed"})
