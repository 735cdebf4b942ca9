"""Every list and page with 1,000 bots, 100,000 tasks and a million log entries, and a long chat.

    uv run python benchmarks/pages.py [--postgres URL] [--scale 0.1]

Requests go through Django's test client, so the figures leave out the network and daphne.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import date, timedelta

import django
from turns import HERE, free_port, new_database, start


def fill(scale: float):
    from django.db import connection, transaction
    from django.utils import timezone

    from bots.history.models import Conversation, DailyUsage, Task
    from bots.models import Bot
    from monstrum.audit import log
    from monstrum.core import prepared
    from monstrum.core.actor import Actor
    from monstrum.workspaces.models import User, Workspace

    place, now = Workspace.objects.get(), timezone.now()
    user, actor = User.objects.create_superuser("admin"), Actor.system(place.pk)
    bots = Bot.objects.bulk_create(
        Bot(workspace=place, name=f"Bot {n}", slug=f"bot-{n}", description="Watches things.")
        for n in range(int(1000 * scale))
    )
    DailyUsage.objects.bulk_create(
        DailyUsage(
            workspace_id=place.pk,
            bot_id=bot.pk,
            day=date.today() - timedelta(n),
            cost=10**7,
            tokens=900,
        )
        for bot in bots
        for n in range(30)
    )
    for batch in range(int(1000 * scale)):
        owned = {"workspace": place, "user": user, "source": "chat"}
        # A fifth of the work is the first bot's, whose pages are the ones that are timed.
        talks = [
            Conversation(
                bot=bots[0 if n < 20 else batch],
                title=f"Question {batch} {n}",
                ended_at=now,
                **owned,
            )
            for n in range(100)
        ]
        tasks = [
            Task(
                bot=c.bot,
                bot_name=c.bot.name,
                conversation=c,
                instruction=c.title,
                status="completed",
                started_at=now,
                finished_at=now,
                **owned,
            )
            for c in talks
        ]
        entry = log.entry(actor, "model.response", "local/m", {"text": "An answer. " * 20})
        with transaction.atomic():
            prepared.insert(*talks)
            prepared.insert(*tasks)
            for task in tasks:
                entry.task_id, entry.bot_id = task.pk, task.bot_id
                prepared.insert(*[entry] * 10)
    if connection.vendor != "sqlite":
        connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum would have by now.
    return user, bots[0], tasks[0]


def pages(user, bot, task) -> None:
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext
    from django.urls import reverse

    from bots.registries import tabs
    from monstrum import urls
    from monstrum.core.console import navigation

    paths = [
        *map(reverse, navigation),
        *(reverse(tab, args=[bot.slug]) for tab in tabs),
        f"/tasks/{task.pk}/",
    ]
    for url in urls.api:
        if url.name.endswith("-list") and url.pattern.regex.groupindex.keys() <= {"slug"}:
            paths.append(reverse(f"api:{url.name}", args=[bot.slug] * url.pattern.regex.groups))
    client, rows = Client(headers={"host": "localhost"}), []
    client.force_login(user)
    for path in [
        *paths,
        f"/api/v1/tasks/?bot={bot.slug}",
        f"/bots/{bot.slug}/history/?search=nothing",
    ]:
        with CaptureQueriesContext(connection) as queries:
            status = client.get(path).status_code
            count = len(queries)
        if status == 200:
            rows.append(
                (statistics.median(elapsed(client.get, path) for _ in range(3)), path, count)
            )
    print(f"| The slowest of {len(rows)} pages and lists | Median ms | Queries |\n|---|---|---|")
    for milliseconds, path, count in sorted(rows, reverse=True)[:12]:
        print(f"| `{path}` | {milliseconds:.0f} | {count} |")


def long_chat(user, bot, llm: str) -> None:
    from bots.runtime import conversations, runner, tasks
    from monstrum.core import loop, manifest
    from monstrum.workspaces.access import actor_for

    actor = actor_for(user, bot.workspace_id)
    provider = {
        "name": "local",
        "base_url": llm,
        "models": [{"name": "scripted", "context_window": 8000}],
    }
    manifest.apply(lambda: actor, {"providers": [provider]}, workspace_id=bot.workspace_id)
    talk = conversations.start(actor=actor, bot=bot, source="chat")

    def turn() -> None:
        task = tasks.submit(
            actor=actor,
            bot=bot,
            instruction="And then?",
            source="chat",
            conversation=talk,
            launch="caller",
        )
        assert loop.call(runner.run_and_wait(task)).status == "completed"

    costs = [elapsed(turn, clock=time.process_time) for _ in range(520)]
    print(
        f"\nCPU ms a turn with an 8,000-token context: turns 3 to 7, {statistics.mean(costs[2:7]):.1f};",
        end=" ",
    )
    print(f"turns 480 to 520 with their summaries, {statistics.mean(costs[480:]):.1f}")


def elapsed(function, *arguments, clock=time.perf_counter) -> float:
    started = clock()
    function(*arguments)
    return (clock() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", default="", metavar="URL")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--keep", metavar="FOLDER", help="fill this data folder once, and reuse it")
    args = parser.parse_args()
    with ExitStack() as stack:
        os.environ["MONSTRUM_DATA_DIR"] = args.keep or stack.enter_context(
            tempfile.TemporaryDirectory()
        )
        os.environ["DATABASE_URL"] = args.postgres and new_database(stack, args.postgres)
        os.environ["DJANGO_SETTINGS_MODULE"] = "monstrum.settings"
        django.setup()
        from bots.history.models import Task
        from monstrum.core import datadir

        datadir.prepare()
        task = Task.objects.filter(bot__slug="bot-0").last()
        user, bot, task = (task.user, task.bot, task) if task else fill(args.scale)
        pages(user, bot, task)
        start(stack, port := free_port(), sys.executable, HERE / "scripted_llm.py", "--port", port)
        long_chat(user, bot, f"http://127.0.0.1:{port}/v1")


if __name__ == "__main__":
    main()
