"""Times memory selection and passage search, in a database of its own.

    uv run python benchmarks/retrieval.py                        # SQLite
    source .ci/services; uv run python benchmarks/retrieval.py   # PostgreSQL

The text is made up: 50,000 words whose frequencies follow Zipf's law, without its 50 commonest
ranks, which in real text are the words that are not indexed. A question is six words of one row.
The vectors are random, and the provider's time to embed the question is not counted. The CPU
column includes the PostgreSQL server's work, so that must run on this machine.
"""

import argparse
import os
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import django
import numpy as np
import psutil

DIMENSIONS = 384
WORDS = 50_000
random = np.random.default_rng(0)


@contextmanager
def scratch_database():
    """A migrated database that is thrown away afterwards. It yields the default workspace."""
    sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection

    from monstrum.core import keys
    from monstrum.workspaces.models import Workspace
    from tests.support.database import on_postgres

    keys.load(settings.DATA_DIR)
    name, postgres = connection.settings_dict["NAME"], connection.vendor == "postgresql"
    if postgres:
        on_postgres(f"CREATE DATABASE {name}")
    try:
        call_command("migrate", verbosity=0, skip_checks=True)
        yield Workspace.objects.get(name="default")
    finally:
        if postgres:
            connection.close_pool()
            on_postgres(f"DROP DATABASE {name} WITH (FORCE)")


def texts(count, length):
    weights = 1 / np.arange(51, WORDS + 51)
    vocabulary = np.array([f"w{rank}" for rank in range(WORDS)], dtype=object)
    drawn = random.choice(WORDS, (count, length), p=weights / weights.sum())
    return [" ".join(vocabulary[row]) for row in drawn]


def embedded():
    return {"generation": 1, "vector": random.bytes(DIMENSIONS)}


def report(label, rows, count, ask):
    """`ask(question, text)` says whether the row that the question came from was found."""
    from django.db import connection

    processes = [psutil.Process()]
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # As autovacuum does by itself.
        processes.append(psutil.Process(connection.connection.info.backend_pid))
    wall, used, hits = [], [], 0
    for at in random.integers(len(rows), size=count + 1):
        question = " ".join(random.choice(rows[at].split(), 6, replace=False))
        started = time.perf_counter()
        hits += ask(question, rows[at])
        wall.append((time.perf_counter() - started) * 1000)
        used.append(sum(sum(process.cpu_times()[:2]) for process in processes))
    first, *wall = wall
    cpu = (used[-1] - used[0]) * 1000 / count
    figures = (statistics.median(wall), np.percentile(wall, 95), cpu, first)
    cells = " | ".join(f"{figure:.1f}" for figure in figures)
    print(f"| {connection.vendor} | {label} | {cells} | {hits}/{count + 1} |", flush=True)


def time_selection(workspace, size, count):
    from bots.models import Bot
    from bots.tools import RunContext
    from memory import entries, selection
    from memory.models import Memory

    bot, rows = Bot.objects.create(workspace=workspace, name="Bench", slug="bench"), texts(size, 12)
    made = (
        Memory(workspace=workspace, bot=bot, content=text, importance=9 if n < 20 else 1 + n % 7)
        for n, text in enumerate(rows)
    )
    Memory.objects.bulk_create(map(entries.derive, made), 500)

    def ask(question, text):
        context = RunContext(workspace.pk, bot, user_id=1, instruction=question)
        return text in selection.prompt_section(context)

    report(f"Selection, {size:,} entries", rows, count, ask)


def time_search(workspace, size, count):
    from memory.knowledge.indexing import shelf_of
    from memory.knowledge.resource import find
    from memory.models import Passage
    from memory.retrieval import vectors
    from resources.models import Resource

    base = Resource.objects.create(workspace=workspace, name="bench", type="knowledge")
    rows, shelf = texts(size, 100), shelf_of(base.pk)
    for start in range(0, size, 100):
        part = rows[start : start + 100]
        document = base.documents.create(name=start, status="ready", passage_count=len(part))
        same = {"workspace": workspace, "shelf": shelf, "document": document, "edition": 0}
        Passage.objects.bulk_create(
            Passage(position=n, content=text, terms=text, **same, **embedded())
            for n, text in enumerate(part)
        )

    def ask(question, text, near=()):
        return any(passage.content == text for passage in find(base, question, near))

    def fused(question, text):
        return ask(question, text, vectors.nearest(Passage, [shelf], vectors.Probe(**embedded())))

    report(f"Keyword search, {size:,} passages", rows, count, ask)
    report(f"Fused search, {size:,} passages", rows, count, fused)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--questions", type=int, default=100)
    options = parser.parse_args()
    with scratch_database() as workspace:
        print("| Database | Work | Median ms | 95th percentile | Mean CPU | First call | Found |")
        print("|---|---|---|---|---|---|---|")
        time_selection(workspace, options.entries, options.questions)
        time_search(workspace, options.passages, options.questions)


if __name__ == "__main__":
    main()
