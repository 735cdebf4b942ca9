from resources.tickets import services
from tests.routes import MANAGER, OURS, PRIVATE, Route


def stage(scene):
    data = {"title": OURS, "description": PRIVATE}
    scene["ticket"] = services.save_ticket(actor=scene["owner"].actor, ticket=None, data=data).pk


ROUTES = {
    "tickets ticket-new api:ticket-list": Route(MANAGER),
    "ticket ticket-delete api:ticket-detail": Route(MANAGER, "ticket"),
}
