"""How fast a webhook is acknowledged while 100 runs are active.

    uv run python benchmarks/channel_acks.py [--postgres URL] [--runs 100] [--rate 20]

It starts the real `monstrum up` and a model that streams slowly. The runs are started through the
gateway. Then signed messages arrive at a fixed rate, whether or not earlier ones were acknowledged.
Each is answered too, by a second bot with a quick model.
"""

import argparse
import asyncio
import base64
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import psutil
import yaml
from aiohttp import web
from standardwebhooks.webhooks import Webhook
from turns import HERE, MONSTRUM, free_port, new_database, start

SECRET = "whsec_" + base64.b64encode(os.urandom(32)).decode()
CHUNK_MS = 50


def install(stack: ExitStack, args: argparse.Namespace, callback: str) -> tuple[str, str, int]:
    """The server's URL, a token and its process id."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    database = new_database(stack, args.postgres) if args.postgres else ""
    env = {**os.environ, "MONSTRUM_DATA_DIR": str(folder), "DJANGO_SUPERUSER_PASSWORD": "benchmark"}
    env |= {"DATABASE_URL": database, "REDIS_URL": ""}

    def command(*arguments: str) -> str:
        return subprocess.check_output([MONSTRUM, *arguments], env=env, text=True).strip()

    manifest: dict = {"providers": [], "bots": []}
    gateway = {
        "name": "hook",
        "type": "webhook",
        "config": {"callback_url": callback},
        "secret": {"signing_secret": SECRET},
    }
    for name, chunks, delay in (("slow", 5000, CHUNK_MS), ("quick", 20, 0)):
        port = free_port()
        options = ("--port", port, "--tokens", chunks, "--delay-ms", delay)
        start(stack, port, sys.executable, HERE / "scripted_llm.py", *options)
        models = [{"name": "scripted", "input_price": 1, "output_price": 2}]
        url = f"http://127.0.0.1:{port}/v1"
        manifest["providers"].append({"name": name, "base_url": url, "models": models})
        manifest["bots"].append({"name": name, "provider": name, "gateways": [gateway]})
    (folder / "manifest.yaml").write_text(yaml.safe_dump(manifest))
    command("createsuperuser", "--noinput", "--username", "admin", "--email", "admin@example.org")
    command("apply", str(folder / "manifest.yaml"))
    token, port = command("token", "admin"), free_port()
    pid = start(stack, port, MONSTRUM, "up", "--port", port, env=env, cwd=folder)
    return f"http://127.0.0.1:{port}", token, pid


async def measure(args: argparse.Namespace, url: str, token: str, pid: int, port: int) -> list:
    replies = set()

    async def callback(request: web.Request) -> web.Response:
        replies.add(request.headers["webhook-id"])
        return web.Response()

    app = web.Application()
    app.router.add_post("/", callback)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

        async def api(path: str) -> dict:
            headers = {"Authorization": f"Bearer {token}"}
            async with http.get(f"{url}/api/v1/{path}", headers=headers) as reply:
                return await reply.json()

        async def active() -> int:
            listed = await api("tasks/?bot=slow&page_size=1000")
            return sum(task["status"] == "running" for task in listed["results"])

        async def post(hook: str, delay: float = 0) -> float:
            await asyncio.sleep(delay)
            event, now = uuid.uuid4().hex, datetime.now(UTC)
            body = json.dumps({"text": "hello", "conversation": event})
            headers = {
                "webhook-id": event,
                "webhook-timestamp": str(int(now.timestamp())),
                "webhook-signature": Webhook(SECRET).sign(event, now, body),
            }
            began = time.perf_counter()
            async with http.post(hook, data=body, headers=headers, raise_for_status=True) as reply:
                await reply.read()
            return (time.perf_counter() - began) * 1000

        slow, quick = [
            (await api(f"bots/{bot}/gateways/"))["results"][0]["webhook_url"]
            for bot in ("slow", "quick")
        ]
        await asyncio.gather(*(post(slow) for _ in range(args.runs)))
        async with asyncio.timeout(100):
            while await active() < args.runs:  # noqa: ASYNC110
                await asyncio.sleep(0.5)
            await asyncio.sleep(2)
            server = psutil.Process(pid)
            before, began = sum(server.cpu_times()[:2]), time.perf_counter()
            times = await asyncio.gather(*(post(quick, i / args.rate) for i in range(args.count)))
            while len(replies) < args.count:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        busy = (sum(server.cpu_times()[:2]) - before) / (time.perf_counter() - began)
        runs = await active()
    await runner.cleanup()
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    return [
        runs,
        len(replies),
        *(f"{t:.1f}" for t in (cuts[49], cuts[98], max(times))),
        f"{busy:.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", default="", metavar="URL")
    parser.add_argument("--runs", type=int, default=100, help="runs that stream meanwhile")
    parser.add_argument("--rate", type=float, default=20, help="messages a second")
    parser.add_argument("--count", type=int, default=300, help="messages to time")
    args, port = parser.parse_args(), free_port()
    with ExitStack() as stack:
        row = asyncio.run(measure(args, *install(stack, args, f"http://127.0.0.1:{port}/"), port))
    print("| Active runs | Messages answered | Ack p50, ms | p99, ms | Max, ms | Server CPU |")
    print("|---|---|---|---|---|---|")
    print(f"| {' | '.join(map(str, row))} |")


if __name__ == "__main__":
    main()
