from rest_framework.routers import SimpleRouter

from resources.api import aids, bindings, resources
from resources.types.ssh.api import HostKeyViewSet

router = SimpleRouter()
router.register("resources", resources.ResourceViewSet, "resource")
router.register("resources", HostKeyViewSet, "host-key")
router.register(
    "resources/(?P<resource>[^/]+)/credentials", resources.CredentialViewSet, "credential"
)
router.register("resource-types", resources.TypeViewSet, "resource-type")
router.register("bots/(?P<slug>[^/]+)/bindings", bindings.BindingViewSet, "binding")
router.register("bot-roles", bindings.RoleViewSet, "bot-role")
router.register("bots", aids.GrantsViewSet, "bot-grants")
router.register("tasks/(?P<task>[0-9a-f-]{36})/denials", aids.DenialViewSet, "denial")
router.register("call-graph", aids.CallGraphViewSet, "call-graph")
