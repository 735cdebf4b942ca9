from bots.schedules.models import Schedule
from tests.routes import MANAGER, MEMBER, OURS, PRIVATE, Route
from tests.support.cast import make_bot


def stage(scene):
    yearly = {"name": f"{OURS} schedule", "cron": "0 0 1 1 *", "instruction": PRIVATE}
    scene["schedule"] = Schedule.objects.get(
        bot=make_bot(scene["bot_row"].name, schedules=[yearly])
    ).pk


_NEW = {"bot": "{bot}", "name": "new", "cron": "0 0 1 1 *", "instruction": "hi"}
ROUTES = {
    "schedule-preview api:schedule-preview": Route(MEMBER),
    "api:schedule-list": Route(MEMBER, write=MANAGER, body=_NEW),
    "bot-schedules": Route(MEMBER, "bot"),
    "schedule-new": Route(MANAGER, "bot"),
    "schedule schedule-edit schedule-toggle schedule-run schedule-delete": Route(
        MANAGER, "bot schedule"
    ),
    "api:schedule-detail api:schedule-history api:schedule-run": Route(MANAGER, "schedule"),
}
