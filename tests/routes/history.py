from bots.history.access import timeline
from tests.routes import MANAGER, MEMBER, PRIVATE, Route


def stage(scene):
    """The approval needs a tool, so `resources` stages it."""
    task = scene["owner"].ask(scene["bot_row"], f"{PRIVATE} task")
    scene.update(task=task.pk, request=timeline(task).get(action="model.request").pk, zero=0)


ROUTES = {
    "bot-history task-new bot-figures api:usage-bot": Route(MEMBER, "bot"),
    "api:task-list": Route(MEMBER, body={"bot": "{bot}", "instruction": "hi"}),
    "approvals api:approval-list": Route(MEMBER),
    "task task-cancel api:task-detail api:task-cancel api:task-events api:task-retry": Route(
        MANAGER, "task"
    ),
    "approval approval-decide": Route(MANAGER, "approval"),
    "api:approval-detail api:approval-approve api:approval-deny": Route(MANAGER, "approval"),
    "task-retry": Route(MANAGER, "task"),
    "task-events": Route(MANAGER, "task zero zero"),
    "task-request api:task-model-request": Route(MANAGER, "task request"),
    "dashboard api:usage-workspace": Route(MEMBER),
}
