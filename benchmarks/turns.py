"""Server CPU per turn, beside Agno AgentOS's, on each workload.

    uv run python benchmarks/turns.py [--postgres URL] [--no-peer] [--only NAME ...]

It starts the real `monstrum up`, with the Guardian, a budget and the audit log on. The peer is
installed into a cached environment of its own. With --postgres, both make a database there.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from contextlib import ExitStack
from pathlib import Path

import psycopg
import yaml

HERE = Path(__file__).parent
MONSTRUM = str(Path(sys.executable).with_name("monstrum"))
# Name: the model's pause between chunks in ms, the bot, and the load driver's options.
WORKLOADS = {
    "reply": (0, "plain", "--concurrency 32 --turns 300"),
    "tools": (0, "tools", "--concurrency 32 --turns 200 --prompt tools=3"),
    "single": (0, "plain", "--concurrency 1 --turns 50"),
    "paced": (20, "plain", "--concurrency 200 --ramp-s 4 --turns 400 --warmup 200"),
    "crowd": (20, "plain", "--concurrency 500 --ramp-s 4 --turns 1000"),
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start(stack: ExitStack, port: int, *command: object, **options) -> int:
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    stack.callback(process.wait)
    stack.callback(process.terminate)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return process.pid
        time.sleep(0.1)
    sys.exit(f"{command} did not start")


def new_database(stack: ExitStack, url: str) -> str:
    name = f"benchmark_{uuid.uuid4().hex}"
    admin = stack.enter_context(psycopg.connect(url, autocommit=True))
    admin.execute(f"CREATE DATABASE {name}")
    stack.callback(admin.execute, f"DROP DATABASE {name} WITH (FORCE)")
    return f"{url.rpartition('/')[0]}/{name}"


def ours(stack: ExitStack, folder: Path, llm: str, mcp: str, postgres: str, bot: str) -> list:
    env = {**os.environ, "MONSTRUM_DATA_DIR": str(folder), "DJANGO_SUPERUSER_PASSWORD": "benchmark"}
    env |= {"DATABASE_URL": new_database(stack, postgres) if postgres else "", "REDIS_URL": ""}

    def command(*arguments: str) -> str:
        return subprocess.check_output([MONSTRUM, *arguments], env=env, text=True).strip()

    models = [{"name": "scripted", "input_price": 1, "output_price": 2}]
    echo = {"name": "echo", "type": "mcp", "config": {"url": mcp}, "read_only_tools": ["echo"]}
    bindings = [{"resource": "echo", "operations": ["echo"]}] if bot == "tools" else []
    manifest = {
        "providers": [{"name": "local", "base_url": llm, "models": models}],
        "resources": [echo],
        "bots": [{"name": bot, "bindings": bindings, "monthly_budget_usd": 1000}],
    }
    (folder / "manifest.yaml").write_text(yaml.safe_dump(manifest))
    command("createsuperuser", "--noinput", "--username", "admin", "--email", "admin@example.org")
    command("apply", str(folder / "manifest.yaml"))
    token, port = command("token", "admin"), free_port()
    pid = start(stack, port, MONSTRUM, "up", "--port", port, env=env)
    url = f"http://127.0.0.1:{port}/v1/chat/completions"
    return [
        sys.executable,
        HERE / "turn_load.py",
        "--url",
        url,
        "--key",
        token,
        "--model",
        bot,
        "--pid",
        pid,
    ]


def peer(stack: ExitStack, folder: Path, llm: str, mcp: str, postgres: str, bot: str) -> list:
    home = Path(tempfile.gettempdir()) / "monstrum-benchmark-peer"
    python = home / "bin" / "python"
    if not python.exists():
        subprocess.check_call(["uv", "venv", "-q", "--python", sys.executable, home])
    subprocess.check_call(
        ["uv", "pip", "install", "-q", "-p", python, "-r", HERE / "peer-requirements.txt"]
    )
    database = f"sqlite+aiosqlite:///{folder}/peer.db"
    if postgres:
        database = "postgresql+psycopg://" + new_database(stack, postgres).partition("://")[2]
    port, script = free_port(), HERE / "peer_agno.py"
    log = stack.enter_context((home / "last.log").open("w"))  # On SQLite it logs many lost writes.
    pid = start(stack, port, python, script, "serve", port, llm, mcp, database, stderr=log)
    return [python, script, "load", "--url", f"http://127.0.0.1:{port}", "--pid", pid]


def measure(server, workload: str, postgres: str) -> dict:
    delay, bot, options = WORKLOADS[workload]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        llm, mcp = free_port(), free_port()
        start(
            stack, llm, sys.executable, HERE / "scripted_llm.py", "--port", llm, "--delay-ms", delay
        )
        start(stack, mcp, sys.executable, HERE / "echo_mcp.py", "--port", mcp)
        urls = f"http://127.0.0.1:{llm}/v1", f"http://127.0.0.1:{mcp}/mcp"
        driver = server(stack, folder, *urls, postgres, bot)
        done = subprocess.run([*map(str, driver), *options.split()], stdout=subprocess.PIPE)
        stats = json.load(urllib.request.urlopen(f"http://127.0.0.1:{llm}/stats"))
    # A denied call is cheap, so a run counts only if every tool call was answered.
    if bot == "tools" and not 0 < stats.get("tool_calls", 0) == stats.get("echoed_results"):
        sys.exit(f"Not every tool call ran: {stats}")
    return json.loads(done.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", default="", metavar="URL")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    args = parser.parse_args()
    print("| Workload | Server | CPU ms a turn | Ratio | First token p50, ms | MB | Failures |")
    print("|---|---|---|---|---|---|---|")
    for workload in args.only:
        servers = {"Monstrum": ours} | (
            {} if args.no_peer or workload == "crowd" else {"Agno": peer}
        )
        results = {
            name: measure(server, workload, args.postgres) for name, server in servers.items()
        }
        for name, r in results.items():
            ratio = r["cpu_ms_per_turn"] / [*results.values()][-1]["cpu_ms_per_turn"]
            cells = (
                r["cpu_ms_per_turn"],
                f"{ratio:.2f}",
                r["ttft_p50_ms"],
                r["rss_mb"],
                r["failures"],
            )
            print(f"| {workload} | {name} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
