from rest_framework.routers import SimpleRouter

from bots.history.api.approvals import ApprovalViewSet
from bots.history.api.tasks import TaskViewSet
from bots.history.api.usage import UsageViewSet

router = SimpleRouter()
router.register("tasks", TaskViewSet, "task")
router.register("approvals", ApprovalViewSet, "approval")
router.register("", UsageViewSet, "usage")
