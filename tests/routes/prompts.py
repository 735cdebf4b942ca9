from bots.prompts import skills
from tests.routes import MANAGER, OURS, PRIVATE, Route


def stage(scene):
    data = {"name": f"{OURS}-skill", "description": OURS, "instructions": PRIVATE}
    scene["skill"] = skills.save_skill(actor=scene["owner"].actor, skill=None, data=data).name


ROUTES = {
    "prompts skills skill-new skill-upload": Route(MANAGER),
    "api:prompt-list api:skill-list": Route(MANAGER),
    "api:skill-package-list": Route(MANAGER, upload=True),
    "bot-prompts bot-skills api:bot-prompt-list api:bot-prompt-preview": Route(MANAGER, "bot"),
    "skill skill-download skill-delete api:skill-detail": Route(MANAGER, "skill"),
}
