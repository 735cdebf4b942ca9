"""Two web processes, two workers and beat, with things going down under them."""

import signal
import subprocess
import urllib.error
import uuid
from contextlib import suppress

import pytest
from django.db import connection

from tests.support.database import on_postgres
from tests.support.helpers import eventually, free_port, listening, program
from tests.support.model import Chunks, call, delta


@pytest.mark.timeout(400)
def test_no_task_is_lost_and_no_side_effect_repeats(
    request, model_server, tracker_server, tmp_path
):
    if connection.vendor == "sqlite":
        pytest.skip("the scaled deployment needs PostgreSQL: see .ci/services")
    site, redis_port, second_port = (
        request.getfixturevalue("installation"),
        free_port(),
        free_port(),
    )

    def start_redis():
        command = [
            program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            str(redis_port),
            "--save",
            "",
        ]
        site.processes.append(
            process := subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
        )
        eventually(lambda: listening(redis_port))
        return process

    def answer(body):
        if body["messages"][-1]["role"] == "tool":
            return Chunks([1.0, delta(content="Done."), delta("stop")])
        return call("create_issue", project=body["messages"][1]["content"])

    model_server.default, redis = answer, start_redis()
    site.env["REDIS_URL"] = f"redis://127.0.0.1:{redis_port}/0"
    site.sign_up()
    bot = {
        "name": "Ops",
        "monthly_budget_usd": 50,
        "bindings": [{"resource": "tracker", "operations": ["create_issue"]}],
    }
    site.apply(
        {
            "providers": [model_server.provider],
            "resources": [tracker_server.resource()],
            "bots": [bot],
        }
    )
    webs = [
        site.spawn("web", "--port", str(port), until="is ready")
        for port in (site.port, second_port)
    ]
    workers = [site.spawn("worker", until="Running") for _ in range(2)]
    beat = site.spawn("beat", until="Running")
    accepted = []

    def ask(path, body=None):
        with suppress(urllib.error.HTTPError):  # A request can fail while the database is away.
            return site.api(path, body)

    def send(count):
        for _ in range(count):
            task = eventually(
                lambda: ask("/api/v1/tasks/", {"bot": "ops", "instruction": uuid.uuid4().hex})
            )
            accepted.append(task["id"])

    send(10)
    eventually(lambda: tracker_server.calls, 60)
    workers[0].send_signal(signal.SIGKILL)
    send(10)
    redis.kill()
    redis.wait()
    send(3)
    start_redis()
    for process in (webs[0], beat):
        process.send_signal(signal.SIGKILL)
    site.url = f"http://127.0.0.1:{second_port}"
    site.spawn("beat", until="Running")
    send(10)
    on_postgres(
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{site.database}'"
    )
    send(10)

    def all_completed():
        listed = (ask("/api/v1/tasks/?status=completed") or {"results": []})["results"]
        return set(accepted) <= {task["id"] for task in listed}

    eventually(all_completed, 150)
    assert len(set(tracker_server.calls)) == len(tracker_server.calls) >= 23
    site.run("audit", "verify")
