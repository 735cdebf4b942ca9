"""What the audit log costs for each entry: writing, sealing, verifying and exporting.

    uv run python benchmarks/audit_log.py [--entries 1000000]

It works in a temporary data folder, on SQLite.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from typing import Any


def main(count: int) -> None:
    from django.core.management import call_command
    from django.db import transaction

    from monstrum.audit import chain, exporting, log, reading, verifying
    from monstrum.core import loop, prepared
    from monstrum.core.actor import Actor
    from monstrum.core.ids import new_id

    call_command("migrate", verbosity=0)
    actor, payload = Actor.system(1), {"text": "Filesystem Size Used Avail\n" * 10, "ms": 12}

    def write() -> None:
        for _ in range(count // 50):
            task = new_id()
            with transaction.atomic():
                prepared.insert(
                    *(
                        log.entry(actor, "tool.result", "df", payload, task_id=task)
                        for _ in range(50)
                    )
                )

    def export() -> None:
        async def drain(chunks: Any) -> None:
            async for _ in chunks:
                pass

        loop.call(drain(exporting.download(actor, reading.visible_entries(actor), "jsonl", {})))

    steps: dict[str, Callable[[], object]] = {
        "write": write,
        "seal": chain.seal,
        "verify": verifying.verify,
        "export": export,
    }
    print(f"{count:,} entries\n{'step':8}{'seconds':>9}{'CPU µs each':>13}{'peak MB':>9}")
    for name, step in steps.items():
        started, used = time.perf_counter(), time.process_time()
        step()
        each = (time.process_time() - used) / count * 1e6
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{name:8}{time.perf_counter() - started:9.1f}{each:13.1f}{peak:9.0f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    entries = parser.parse_args().entries
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="monstrum.settings",
            MONSTRUM_DATA_DIR=folder,
            DATABASE_URL="",
            REDIS_URL="",
        )
        import django

        django.setup()
        main(entries)
