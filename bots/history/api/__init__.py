from rest_framework.routers import SimpleRouter

from bots.history.api.approvals import ApprovalViewSet
from bots.history.api.tasks import TaskViewSet

router = SimpleRouter()
router.register("tasks", TaskViewSet, "task")
router.register("approvals", ApprovalViewSet, "approval")
