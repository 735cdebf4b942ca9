from bots.history.access import timeline
from resources.models import Binding, Credential
from tests.routes import ANYONE, MANAGER, OURS, PRIVATE, SECRET, Route
from tests.support.cast import apply, make_bot
from tests.support.model import call


def stage(scene):
    server = scene["sshd"].resource(f"{OURS}-web")
    server["credentials"][0]["secret"]["password"] = SECRET
    apply({"resources": [server, scene["tracker"].resource(f"{OURS}-tracker")]})
    binding = {"resource": server["name"], "approval": "always", "scope": {"commands": ["echo *"]}}
    apply({"roles": [{"name": f"{OURS}-role", "bindings": [binding]}]})
    bot = make_bot(scene["bot_row"].name, bindings=[binding])
    scene["model"].script(call("ssh_execute", command=f"echo {PRIVATE}"))
    waiting = scene["owner"].ask(bot, PRIVATE)
    scene["model"].script(call("ssh_execute", command=f"cat {PRIVATE}"))
    denied = scene["owner"].ask(bot, PRIVATE)
    scene.update(
        denied_task=denied.pk,
        denial=timeline(denied).get(action="tool.denied").pk,
        credential=Credential.objects.get(resource__type="mcp").pk,
        credential_name="key",
        role=f"{OURS}-role",
        role_binding=Binding.objects.get(bot=None).pk,
        approval=waiting.approvals.get().pk,
        resource=server["name"],
        mcp_resource=f"{OURS}-tracker",
        binding=Binding.objects.get(bot=bot).pk,
        kind="ssh",
    )


ROUTES = {
    "resources api:resource-list": Route(MANAGER),
    "resource-new": Route(MANAGER, "kind", ours=False),
    "resource resource-test resource-scan resource-pin resource-delete": Route(MANAGER, "resource"),
    "api:resource-detail api:host-key-scan api:host-key-pin api:resource-users api:resource-test": Route(
        MANAGER, "resource"
    ),
    "resource-rediscover api:resource-rediscover": Route(MANAGER, "mcp_resource", lasting=True),
    "resource-tools api:resource-review": Route(MANAGER, "mcp_resource"),
    "bot-resources binding-new api:binding-list": Route(MANAGER, "bot"),
    "binding binding-delete api:binding-detail": Route(MANAGER, "bot binding"),
    "mcp-oauth-client": Route(ANYONE),
    "mcp-oauth-callback": Route(MANAGER),
    "api:resource-type-list call-graph api:call-graph-list": Route(MANAGER),
    "credential-new api:credential-list": Route(MANAGER, "resource"),
    "credential-test credential-delete credential-connect credential-disconnect": Route(
        MANAGER, "mcp_resource credential"
    ),
    "api:credential-detail api:credential-test api:credential-connect api:credential-disconnect": Route(
        MANAGER, "mcp_resource credential_name"
    ),
    "bot-roles-assign bot-permissions bot-try bot-tighten binding-all-mcp": Route(MANAGER, "bot"),
    "api:bot-grants-permissions api:bot-grants-replay api:bot-grants-roles": Route(MANAGER, "bot"),
    "api:bot-grants-tightening api:bot-grants-try-call api:binding-all-mcp": Route(MANAGER, "bot"),
    "bot-roles bot-role-new api:bot-role-list": Route(MANAGER),
    "bot-role bot-role-delete role-binding-new role-binding-all-mcp": Route(MANAGER, "role"),
    "api:bot-role-detail api:bot-role-replay": Route(MANAGER, "role"),
    "role-binding role-binding-delete": Route(MANAGER, "role role_binding"),
    "narrowest-rule api:denial-rule": Route(MANAGER, "denied_task denial", body={"id": "none"}),
}
