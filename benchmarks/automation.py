"""The workflow engine's time per node, and the time to dispatch 1,000 due schedules.

    uv run python benchmarks/automation.py

It uses a new SQLite database, or the empty one that DATABASE_URL names. No bot task is run: the
benchmark ends each at once, so that only the engine and the dispatcher are measured.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import django

NODES, SCHEDULES, ITEMS = 200, 1000, 1000


@contextmanager
def timed(name: str, count: int) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    each = f"{1000 * wall / count:7.2f} | {1000 * cpu / count:11.2f}"
    print(f"| {name:<32} | {wall:7.2f} | {cpu:5.2f} | {each} |")


def chain(**settings: str) -> list[dict[str, Any]]:
    """Each node reads the output of the one before it."""
    return [
        {
            "id": f"n{n}",
            "after": [f"n{n - 1}"] if n else [],
            **{
                key: text.replace("LAST", f"{{{{ nodes.n{n - 1}.output }}}}" if n else "x")
                for key, text in settings.items()
            },
        }
        for n in range(NODES)
    ]


def main() -> None:
    from django.core.management import call_command
    from django.utils import timezone

    from bots.history.models import Task
    from bots.schedules import firing
    from bots.schedules.models import Firing, Schedule
    from monstrum.core import loop, manifest, prepared
    from monstrum.workspaces.access import actor_for
    from monstrum.workspaces.models import User, Workspace
    from workflows import engine, runs
    from workflows.models import Workflow

    call_command("migrate", verbosity=0)
    workspace = Workspace.objects.get(name="default").pk
    actor = actor_for(User.objects.create_user("bench", is_superuser=True), workspace)
    repeat = [
        {"id": "loop", "type": "for_each", "items": "input.items"},
        {"id": "body", "type": "transform", "value": "{{ item }}", "after": ["loop.each"]},
    ]
    graphs = {
        "200 transforms in a row": (chain(type="transform", value="LAST"), NODES),
        "200 bot nodes in a row": (chain(type="bot", bot="ops", instruction="LAST"), NODES),
        "A loop over 1000 items": (repeat, ITEMS),
    }
    schedules = [
        {"name": f"s{n}", "cron": "0 9 * * *", "instruction": "Check."} for n in range(SCHEDULES)
    ]
    document = {
        "bots": [{"name": "Ops", "schedules": schedules}],
        "workflows": [{"name": k, "status": "active", "nodes": v[0]} for k, v in graphs.items()],
    }
    manifest.apply(lambda: actor, document, workspace_id=workspace)

    print(f"| {'Workload':<32} | Seconds | CPU s | ms each | CPU ms each |")
    print("|---|---|---|---|---|")
    woken: list[tuple[str, str]] = []
    with mock.patch("monstrum.core.work._send", lambda *wake: woken.append(wake)):
        for name, (_, count) in graphs.items():
            workflow, given = Workflow.objects.get(name=name), {"items": [*range(ITEMS)]}
            with timed(name, count):
                run = runs.start_by_hand(actor=actor, workflow=workflow, given=given)
                while woken:
                    job, key = woken.pop()
                    if job == "task":
                        done = {"status": "completed", "output": "x", "finished_at": timezone.now()}
                        prepared.update(Task, {"id": key}, done)
                    loop.call(engine.run(str(run.pk)))
            run.refresh_from_db()
            assert run.status == "completed", run.error

        Schedule.objects.update(next_run_at=timezone.now())
        with timed("1000 schedules due at once", SCHEDULES):
            loop.call(firing.dispatch())
        assert Firing.objects.filter(status="running").count() == len(woken) == SCHEDULES


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MONSTRUM_DATA_DIR=folder, DJANGO_SETTINGS_MODULE="monstrum.settings")
        django.setup()
        main()
