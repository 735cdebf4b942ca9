from resources.subagents import services
from tests.routes import MANAGER, OURS, PRIVATE, Route


def stage(scene):
    data = {"name": f"{OURS}-subagent", "description": OURS, "prompt": PRIVATE}
    saved = services.save_subagent(actor=scene["owner"].actor, subagent=None, data=data)
    scene["subagent"] = saved.name


ROUTES = {
    "subagents subagent-new api:subagent-list": Route(MANAGER),
    "subagent subagent-delete api:subagent-detail": Route(MANAGER, "subagent"),
    "bot-subagents api:bot-subagent-list": Route(MANAGER, "bot"),
}
