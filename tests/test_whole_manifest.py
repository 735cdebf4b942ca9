"""One manifest with every main feature: applied, used through the API, exported and applied again."""

import re

from bots.history.models import Task
from monstrum.core import loop, work
from tests.support.cast import apply, export, settled
from tests.support.helpers import eventually
from tests.support.model import call

MANIFEST = """
workspace: default
providers:
  - name: local
    kind: openai-compatible
    base_url: MODEL_URL
    api_key: ${LLM_KEY}
    default: true
    models: [{name: llama, input_price: 0.5, output_price: 1.5}]
resources:
  - name: web1
    type: ssh
    config: {host: 127.0.0.1, port: SSH_PORT, username: SSH_USER, host_key: "HOST_KEY"}
    credentials: [{name: key, secret: {private_key: "${OPS_KEY}"}}]
  - name: tracker
    type: mcp
    trusted: false
    read_only_tools: [search]
    config: {url: "MCP_URL"}
    credentials: [{name: key, secret: {api_key: "${TRACKER_KEY}"}}]
  - {name: web, type: web, config: {private_networks: []}}
  - {name: dba, type: bot, config: {bot: dba}}
  - {name: code, type: repository, config: {url: "http://127.0.0.1:9/app.git", branch: main}}
roles:
  - name: observer
    bindings: [{resource: web1, scope: {commands: ["uptime", "df *"]}}]
bots:
  - {name: DBA, roles: [observer]}
  - name: Ops Inspector
    slug: ops
    description: Watches the web servers.
    system_prompt: You are a careful operations engineer.
    provider: local
    model: llama
    status: running
    max_iterations: 25
    max_output_tokens: 8192
    timeout_seconds: 300
    monthly_budget_usd: 20
    reasoning_mode: reactive
    auto_memory: true
    read_only: false
    bindings:
      - resource: web1
        operations: [ssh_execute]
        scope: {hosts: ["127.0.0.*"], commands: ["ls *", "cat /var/log/*", "systemctl restart *"]}
        ask: ["systemctl restart *"]
      - resource: tracker
        operations: [search, create_issue]
        approval: when_tainted
        audience: members
        scope: {arguments: {create_issue: {project: {enum: [OPS]}}}}
      - {resource: web, scope: {domains: ["*.example.org"]}}
      - {resource: dba, scope: {delegate: [{resource: web1, scope: {commands: ["uptime"]}}]}}
    memories: [{content: Deploys happen on Tuesdays., category: knowledge, importance: 6}]
    schedules:
      - {name: Morning check, cron: "0 9 1 1 *", timezone: Asia/Shanghai, instruction: Check the disks.}
    gateways:
      - name: slack
        type: slack
        senders: known
        config: {api_url: "http://127.0.0.1:9/api/"}
        secret: {signing_secret: "${SLACK_SECRET}", bot_token: "${SLACK_TOKEN}"}
      - name: hook
        type: webhook
        config: {callback_url: "http://127.0.0.1:9/replies"}
        secret: {signing_secret: "${HOOK_SECRET}"}
workflows:
  - name: triage
    status: active
    nodes:
      - {id: look, type: bot, bot: ops, instruction: "Look into {{ input.text }}"}
      - {id: sum, type: bot, bot: dba, instruction: "Sum up: {{ nodes.look.output }}", after: [look]}
"""


def test_everything_in_one_manifest_works_and_survives_an_export(
    owner, model_server, sshd, tracker_server
):
    places = {
        "MODEL_URL": model_server.url,
        "MCP_URL": tracker_server.url,
        "SSH_PORT": sshd.port,
        "SSH_USER": sshd.username,
        "HOST_KEY": sshd.host_key,
    }
    secrets = {
        "LLM_KEY": "llm-key-0123",
        "OPS_KEY": sshd.private_key,
        "TRACKER_KEY": tracker_server.key,
        "SLACK_SECRET": "8f742231b10e8888abcd99yyyzzz85a5",
        "SLACK_TOKEN": "xoxb-1-2-test",
        "HOOK_SECRET": "whsec_" + "QUJD" * 10,
    }
    manifest = re.sub("|".join(places), lambda found: str(places[found[0]]), MANIFEST)
    apply(manifest, **secrets)
    exported = export()
    assert not any(value in exported for value in secrets.values())
    assert apply(manifest, **secrets).changes == apply(exported).changes == []
    by_ending = {
        "LOCAL_API_KEY": "LLM_KEY",
        "PRIVATE_KEY": "OPS_KEY",
        "KEY_API_KEY": "TRACKER_KEY",
        "SLACK_SIGNING_SECRET": "SLACK_SECRET",
        "BOT_TOKEN": "SLACK_TOKEN",
        "HOOK_SIGNING_SECRET": "HOOK_SECRET",
    }
    references = {
        name: secrets[next(key for ending, key in by_ending.items() if name.endswith(ending))]
        for name in re.findall(r"\$\{(\w+)\}", exported)
    }
    apply(exported, "copy", **references)
    assert export("copy") == exported.replace("workspace: default", "workspace: copy")

    api = owner.api
    model_server.script(
        call("bot_delegate", instruction="Check"),
        call("ssh_execute", command="df -h"),
        "No df.",
        "Fine.",
    )
    started = api.post("/api/v1/tasks/", {"bot": "ops", "instruction": "When are deploys?"}).json()
    assert settled(Task.objects.get(pk=started["id"])).output == "Fine."
    assert "Deploys happen on Tuesdays." in model_server.system(0)
    assert model_server.results(2)[0].startswith("Denied")
    assert api.get("/api/v1/bots/ops/memories/").json()["results"][0]["source"] == "user"
    assert all(
        each["webhook_url"] for each in api.get("/api/v1/bots/ops/gateways/").json()["results"]
    )
    assert api.post("/api/v1/bots/ops/clone/").status_code == 201

    run = api.post("/api/v1/workflows/triage/runs/", {"input": {"text": "the disk"}}).json()

    def completed():
        loop.call(work.sweep())
        return api.get(f"/api/v1/workflow-runs/{run['id']}/").json()["status"] == "completed"

    eventually(completed, 60)
    assert Task.objects.filter(instruction="Sum up: Done.").exists()
