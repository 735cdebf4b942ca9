"""Server CPU per turn over the chat socket, beside /v1/chat/completions, on three workloads.

uv run python benchmarks/chat_socket.py [--postgres URL] [--only NAME]
"""

import argparse
import sys

from turns import HERE, WORKLOADS, measure, ours


def over_socket(*setting) -> list:
    *_, url, _, _, _, bot, _, pid = ours(*setting)
    url = url.replace("/v1/chat/completions", f"/ws/1/bots/{bot}/chat/")
    options = ["--url", url, "--key", "admin:benchmark", "--pid", pid]
    return [sys.executable, HERE / "socket_load.py", *options]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", default="", metavar="URL")
    parser.add_argument("--only", choices=WORKLOADS)
    args = parser.parse_args()
    print("| Workload | Endpoint, CPU ms a turn | Socket, CPU ms a turn | Ratio | Failures |")
    print("|---|---|---|---|---|")
    for workload in [args.only] if args.only else ("reply", "tools", "paced"):
        results = [measure(server, workload, args.postgres) for server in (ours, over_socket)]
        plain, socket = (result["cpu_ms_per_turn"] for result in results)
        failures = sum(result["failures"] for result in results)
        print(
            f"| {workload} | {plain} | {socket} | {socket / plain:.2f} | {failures} |", flush=True
        )


if __name__ == "__main__":
    main()
