from tests.routes import MANAGER, Route


def stage(scene):
    scene["bot_template"] = "operations"


ROUTES = {
    "develop api:develop-session-list api:bot-template-list": Route(MANAGER),
    "bot-template api:bot-template-bots": Route(MANAGER, "bot_template", ours=False),
    "bot-tools": Route(MANAGER, "bot"),
}
