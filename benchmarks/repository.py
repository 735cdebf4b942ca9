"""Grep and Glob on a repository of 10,000 files: uv run python benchmarks/repository.py"""

import os
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import django

FILES = 10_000
CALLS = [
    ("Grep", {"pattern": "needle_4242"}),
    ("Grep", {"pattern": r"def \w+_99\d\(", "glob": "*.py"}),
    ("Grep", {"pattern": "RETURN", "ignore_case": True}),
    ("Glob", {"pattern": "**/*.py"}),
    ("Glob", {"pattern": "pkg1*/**/module_{1,2}*.py"}),
]


def make_repository(folder: Path) -> None:
    draw = random.Random(1)
    for number in range(FILES):
        path = folder / f"pkg{number % 50}" / f"part{number % 13}" / f"module_{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        body = (
            f"def work_{draw.randrange(10**6)}(value):\n    return value + {n}\n\n"
            for n in range(80)
        )
        path.write_text(f"needle_{number} = 1\n" + "".join(body))
    for command in (
        "init -q",
        "add -A",
        "-c user.name=b -c user.email=b@example.org commit -qm files",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)


def main(folder: Path) -> None:
    os.environ.update(
        MONSTRUM_DATA_DIR=str(folder / "data"), DJANGO_SETTINGS_MODULE="monstrum.settings"
    )
    django.setup()
    from bots.models import Bot
    from bots.runtime import conversations, runner, tasks
    from monstrum.core import datadir, loop, manifest
    from monstrum.workspaces.services import command_line_actor

    datadir.prepare()
    make_repository(origin := folder / "origin")
    actor = command_line_actor("default")
    document = {
        "resources": [{"name": "code", "type": "repository", "config": {"url": origin.as_uri()}}],
        "bots": [{"name": "Reader", "bindings": [{"resource": "code"}]}],
    }
    manifest.apply(lambda: actor, document, workspace_id=actor.workspace_id)
    bot = Bot.objects.get(name="Reader")
    conversation = conversations.start(actor=actor, bot=bot, source="api")

    def timed(tool: str, arguments: dict) -> float:
        started, call = time.perf_counter(), (f"code__{tool}", arguments)
        task = tasks.submit(
            actor=actor,
            bot=bot,
            instruction=tool,
            source="api",
            conversation=conversation,
            call=call,
            launch="caller",
        )
        done = loop.call(runner.run_and_wait(task))
        assert done.status == "completed" and ".py" in done.output, done.error
        return (time.perf_counter() - started) * 1000

    print("| Call, as a whole task | Median ms |\n|---|---|")
    print(f"| The first: fetch and check out | {timed(*CALLS[0]):.0f} |")
    for call in CALLS:
        print(
            f"| {call[0]} `{call[1]['pattern']}` | {statistics.median(timed(*call) for _ in range(5)):.0f} |"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
