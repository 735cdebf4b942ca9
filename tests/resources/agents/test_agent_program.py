import json
import os
import subprocess
import sys
from threading import Thread

import psutil
import pytest

from monstrum.agent import cli
from monstrum.agent.backoff import Backoff
from resources.agents import services
from resources.agents.models import Agent
from resources.models import Resource
from tests.support.cast import make_bot, settled
from tests.support.helpers import eventually, free_port, program
from tests.support.model import call


@pytest.fixture
def key(owner):
    return services.create_agent(actor=owner.actor, data={"name": "office"})[1]


def offering(*sources):
    """Wait until the Agent is online, and these sources run."""

    def ready():
        agent = Agent.objects.get()
        return agent.online and all(agent.sources.get(name) == "" for name in sources)

    eventually(ready, 120)


def binding(source, *operations, **more):
    return {
        "resource": f"office-{source}",
        "operations": [*operations],
        "approval": "never",
        **more,
    }


def test_local_servers_and_functions_serve_a_bot(
    owner, model, server, key, machine, tracker_server
):
    servers = {
        "everything": {
            "command": program("mcp-server-everything"),
            "args": ["stdio"],
            "env": {"API_TOKEN": "${LOCAL_SECRET}", "REGION": "${UNSET_REGION:-north}"},
        },
        "tracker": {
            "url": tracker_server.url,
            "headers": {"Authorization": f"Bearer {tracker_server.key}"},
        },
        "missing": {"command": str(machine.folder / "nothing")},
        "off": {"command": "${UNSET}", "disabled": True},
    }
    process = machine.start(server, key, servers)
    offering("everything", "tracker", "ops")
    assert {each.name for each in Resource.objects.all()} == {
        f"office-{name}" for name in ("everything", "tracker", "ops")
    }
    assert "No such file" in Agent.objects.get().sources["missing"]

    pins = {"arguments": {"echo": {"message": {"maxLength": 5}}}}
    bot = make_bot(
        bindings=[
            binding("everything", "echo", "get-env", scope=pins),
            binding("tracker", "search"),
            binding("ops", "add", "fail"),
        ]
    )
    model.script(
        [
            call("echo", message="héllo"),
            call("echo", message="too long"),
            call("get-env"),
            call("search", query="disk"),
            call("add", a=2),
            call("fail", on_purpose=True),
            call("fail", on_purpose=False),
            call("office-ops__restart", service="db"),
        ]
    )
    owner.ask(bot)
    echo, pinned, env, found, total, failed, crashed, unticked = model.results()
    assert (echo, found, total) == ("Echo: héllo", "found disk", "3")
    assert pinned.startswith("Denied") and unticked.startswith("Denied")
    assert json.loads(env)["API_TOKEN"] == "[redacted]" and json.loads(env)["REGION"] == "north"
    assert key not in env and "LOCAL_SECRET" not in env
    assert "the disk is full" in failed and "the disk is full" not in crashed
    assert "ValueError: the disk is full" in process.output()

    def echoes():
        task = owner.ask(bot, call=("office-everything__echo", {"message": "again"}))
        return task.output == "Echo: again"

    (child,) = psutil.Process(process.pid).children()
    child.kill()
    eventually(echoes, 120)  # The program starts a server again that has died.
    (child,) = psutil.Process(process.pid).children()
    process.terminate()
    assert process.wait(60) == 0 and not child.is_running()


def test_cut_call_is_not_repeated_and_the_program_dials_again(owner, model, relay, key, machine):
    process = machine.start(relay.url, key)
    offering("ops")
    bot, first = (
        make_bot(bindings=[binding("ops", "restart", "add")]),
        Agent.objects.get().connection,
    )
    task = owner.submit(bot, call=("office-ops__restart", {"service": "db"}))
    eventually(machine.calls, 60)
    relay.cut()
    assert settled(task).error.startswith("Outcome unknown: the connection to the Agent was lost")
    eventually(lambda: Agent.objects.get().connection not in (None, first), 60)
    offering("ops")
    machine.let_calls_end()
    done = owner.ask(bot, call=("office-ops__restart", {"service": "web"}))
    assert done.output == "restarted web, key None"
    assert machine.calls() == ["db", "web"]

    # Another program takes the key over, with one tool changed and one added.
    functions = machine.folder / "ops.py"
    changed = functions.read_text().replace("Add two", "Multiply two")
    functions.write_text(changed.replace("def helper", "@tool\ndef helper"))
    second = machine.start(relay.url, key)
    assert process.wait(120) == 1 and "Another program connected" in process.output()
    eventually(lambda: "Hidden until reviewed: add, helper" in second.output(), 60)
    owner.ask(bot)
    assert model.tools() == ["office-ops__restart"]

    owner.api.post("/api/v1/agents/office/revoke/")
    offline = owner.ask(bot, call=("office-ops__restart", {"service": "db"}))
    assert offline.error.startswith("Not run. The Agent office is offline.")
    assert second.wait(60) == 1 and "revoked" in second.output()
    third = machine.start(relay.url, key)
    assert third.wait(120) == 1 and "refused the key" in third.output()
    assert key not in process.output() + second.output() + third.output()


@pytest.mark.skipif(not os.environ.get("TEST_REDIS_URL"), reason="needs the scaled deployment")
def test_agent_on_one_process_serves_a_run_in_another(installation, model_server, machine):
    installation.env["REDIS_URL"] = os.environ["TEST_REDIS_URL"]
    installation.sign_up()
    holder = installation.spawn("web", "--port", str(port := free_port()), until="is ready")
    installation.spawn("web", "--port", str(installation.port), until="is ready")
    key = installation.api("/api/v1/agents/", {"name": "office"})["key"]
    machine.start(f"http://127.0.0.1:{port}", key)
    eventually(lambda: installation.api("/api/v1/agents/office/")["sources"] == {"ops": ""}, 120)
    bots = [{"name": "Ops", "bindings": [binding("ops", "add", "restart")]}]
    installation.apply({"providers": [model_server.provider], "bots": bots})

    def kill_the_holder_mid_call(body):
        Thread(target=lambda: eventually(machine.calls, 60) and holder.kill()).start()
        return call("restart", service="db")

    model_server.script(call("add", a=2, b=3), kill_the_holder_mid_call, call("add", a=1))
    request = {"model": "ops", "messages": [{"role": "user", "content": "Go."}]}
    installation.api("/v1/chat/completions", request)
    total, cut, offline = model_server.results()
    assert total == "5" and cut.startswith("Outcome unknown") and "is offline" in offline
    assert machine.calls() == ["db"]


def test_program_imports_no_django():
    code = (
        "import sys, monstrum.agent.cli, monstrum.agent.bridge; sys.exit('django' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("options", "config", "cause"),
    [
        (["--url", "http://monstrum.test"], "{}", "anyone on the way can read the key"),
        (["--url", "monstrum.test"], "{}", "must start with"),
        ([], "{", "cannot be read"),
        ([], '{"servers": {}}', "mcpServers"),
        ([], '{"mcpServers": {"a": {}}}', "server a: it needs either a command or a url"),
        ([], '{"mcpServers": {"a": {"command": "${UNSET}"}}}', "UNSET is not set"),
        (["--tools", "absent.py"], '{"mcpServers": {}}', "not a Python file"),
    ],
)
def test_bad_input_is_refused_before_dialling(
    tmp_path, monkeypatch, capsys, options, config, cause
):
    monkeypatch.setenv("MONSTRUM_AGENT_KEY", "msa_test")
    monkeypatch.setattr("monstrum.agent.bridge.Bridge", None)
    (path := tmp_path / "mcp.json").write_text(config)
    with pytest.raises(SystemExit) as stop:
        cli.main(["--url", "https://monstrum.test", "--config", str(path), *options])
    assert cause in f"{stop.value} {capsys.readouterr().err}"


def test_pauses_double_up_to_a_minute_and_start_over():
    backoff = Backoff()
    for longest in (1, 2, 4, 8, 16, 32, 60, 60):
        assert longest / 2 <= backoff.next() <= longest
    backoff.began -= Backoff.STABLE + 1
    assert backoff.next() <= 1
