from bots import groups
from tests.routes import MANAGER, MEMBER, OURS, PRIVATE, Route
from tests.support.cast import make_bot


def stage(scene):
    scene["bot_row"] = make_bot(f"{OURS} bot", slug="open", group=f"{OURS} group")
    make_bot(f"{PRIVATE} bot", slug="closed", restricted=True)
    group = groups.named(scene["owner"].actor, f"{OURS} group")
    scene.update(bot="open", restricted_bot="closed", version=1, group=group.pk)


ROUTES = {
    "bots": Route(MEMBER),
    "api:bot-list": Route(MEMBER, write=MANAGER),
    "api:bot-detail": Route(MEMBER, "bot", write=MANAGER),
    "bot-new bot-group-new api:bot-group-list api:bot-group-arrange": Route(MANAGER),
    "bot-settings bot-set-status bot-clone bot-delete bot-versions": Route(MANAGER, "bot"),
    "api:bot-clone api:bot-dependents api:bot-version-list": Route(MANAGER, "bot"),
    "bot-version bot-rollback": Route(MANAGER, "bot version"),
    "api:bot-version-detail api:bot-version-diff api:bot-version-rollback": Route(
        MANAGER, "bot version"
    ),
    "bot-group bot-group-delete api:bot-group-detail": Route(MANAGER, "group"),
}
