from django.urls import path

from resources.types.mcp import views as mcp
from resources.types.ssh import views as ssh
from resources.views import aids, bindings, credentials, resources, roles

RESOURCE = "resources/<str:name>/"
CREDENTIAL = RESOURCE + "credentials/<int:pk>/"
TAB = "bots/<str:slug>/resources/"
ROLE = "bot-roles/<str:name>/"

urlpatterns = [
    path("resources/", resources.index, name="resources"),
    path("resources/+new/<str:kind>/", resources.create, name="resource-new"),
    path("oauth/mcp/callback/", mcp.callback, name="mcp-oauth-callback"),
    path("oauth/mcp/client.json", mcp.client_document, name="mcp-oauth-client"),
    path(RESOURCE, resources.detail, name="resource"),
    path(RESOURCE + "test/", resources.test, name="resource-test"),
    path(RESOURCE + "tools/", resources.tools, name="resource-tools"),
    path(RESOURCE + "rediscover/", resources.rediscover, name="resource-rediscover"),
    path(RESOURCE + "scan/", ssh.scan, name="resource-scan"),
    path(RESOURCE + "pin/", ssh.pin, name="resource-pin"),
    path(RESOURCE + "delete/", resources.delete, name="resource-delete"),
    path(RESOURCE + "credentials/new/", credentials.add, name="credential-new"),
    path(CREDENTIAL + "test/", credentials.test, name="credential-test"),
    path(CREDENTIAL + "delete/", credentials.delete, name="credential-delete"),
    path(CREDENTIAL + "connect/", mcp.connect, name="credential-connect"),
    path(CREDENTIAL + "disconnect/", mcp.disconnect, name="credential-disconnect"),
    path(TAB, bindings.tab, name="bot-resources"),
    path(TAB + "roles/", roles.assign, name="bot-roles-assign"),
    path(TAB + "effective/", aids.effective, name="bot-permissions"),
    path(TAB + "try/", aids.try_call, name="bot-try"),
    path(TAB + "tighten/", aids.tightening, name="bot-tighten"),
    path("bot-roles/", roles.index, name="bot-roles"),
    path("bot-roles/+new/", roles.create, name="bot-role-new"),
    path(ROLE, roles.detail, name="bot-role"),
    path(ROLE + "delete/", roles.delete, name="bot-role-delete"),
    path(
        "tasks/<uuid:task_id>/denials/<int:entry_id>/", aids.narrowest_rule, name="narrowest-rule"
    ),
    path("call-graph/", aids.call_graph, name="call-graph"),
]
for home, name in ((TAB, "binding"), (ROLE, "role-binding")):
    urlpatterns += [
        path(home + "new/", bindings.edit, name=f"{name}-new"),
        path(home + "all-mcp/", bindings.bind_all_mcp, name=f"{name}-all-mcp"),
        path(home + "<int:pk>/", bindings.edit, name=name),
        path(home + "<int:pk>/delete/", bindings.unbind, name=f"{name}-delete"),
    ]
