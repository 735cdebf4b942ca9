from monstrum.inbox import services
from monstrum.inbox.models import Notice
from tests.routes import MANAGER, MEMBER, PRIVATE, Route


def stage(scene):
    services.notify(scene["workspace"], "test", PRIVATE, user_id=scene["owner"].user.pk)
    scene["notice"] = Notice.objects.get(title=PRIVATE).pk


ROUTES = {
    "inbox inbox-read api:inbox-list api:inbox-read": Route(MEMBER),
    "api:inbox-detail": Route(MANAGER, "notice"),
}
