from resources.agents import services
from tests.routes import MANAGER, NOBODY, OURS, Route


def stage(scene):
    scene["agent"] = services.create_agent(actor=scene["owner"].actor, data={"name": OURS})[0].name


ROUTES = {
    "agents agent-new api:agent-list": Route(MANAGER),
    "agent agent-new-key agent-revoke-key agent-delete": Route(MANAGER, "agent"),
    "api:agent-detail api:agent-key api:agent-revoke": Route(MANAGER, "agent"),
    "ws/agent/": Route(NOBODY, path="/ws/agent/"),
}
