from monstrum.audit import log as audit
from monstrum.audit.models import Entry
from tests.routes import MANAGER, PRIVATE, Route


def stage(scene):
    audit.record(scene["owner"].actor, "thing.noted", PRIVATE)
    scene["entry"] = Entry.objects.get(action="thing.noted").pk


ROUTES = {
    "audit api:audit-list api:audit-export api:audit-chain-head": Route(MANAGER),
    "api:audit-detail": Route(MANAGER, "entry"),
}
