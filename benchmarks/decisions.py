"""The cost of one Guardian decision for a bot with 500 tools and 1,000 rules.

    uv run python benchmarks/decisions.py

A decision is `guardian.resolve` plus `guardian.decide`, as before every tool call. The time that
the prepared statements take to read their rows is shown apart. Nothing is contacted or executed.
"""

import os
import statistics
import tempfile
import time

import django

ROUNDS = 1000
SERVERS, TOOLS_EACH, COMMAND_RULES = 10, 50, 501
SCHEMA = {
    "type": "object",
    "properties": {"project": {"type": "string"}, "title": {"type": "string"}},
    "required": ["project"],
}


def set_scene():
    """One SSH tool with 501 command rules, and 499 MCP tools with one argument rule each."""
    import asyncssh

    from bots.models import Bot
    from monstrum.core import manifest
    from monstrum.workspaces import services as workspaces
    from resources import discovery, services
    from resources.models import Resource
    from resources.types import Operation

    actor = workspaces.command_line_actor("default", create=True)
    key = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    bindings = []
    for server in range(SERVERS):
        names = [f"tool_{n}" for n in range(TOOLS_EACH - (server == 0))]
        found = [Operation(name, "Opens an issue in a project. " * 4, SCHEMA) for name in names]
        resource = Resource.objects.create(
            workspace_id=actor.workspace_id,
            name=f"mcp{server}",
            type="mcp",
            config={"url": "http://127.0.0.1/mcp"},
            discovered=discovery.merge([], found),
        )
        services.store_credential(actor, resource, "key", {"api_key": "k" * 40})
        pins = {name: {"project": {"enum": ["OPS", "INFRA"]}} for name in names}
        bindings.append(
            {"resource": resource.name, "operations": names, "scope": {"arguments": pins}}
        )
    commands = [f"systemctl status unit{n} *" for n in range(COMMAND_RULES)]
    document = {
        "resources": [
            {
                "name": "web1",
                "type": "ssh",
                "config": {"host": "127.0.0.1", "username": "ops", "host_key": key},
                "credentials": [{"name": "key", "secret": {"password": "p" * 20}}],
            }
        ],
        "roles": [{"name": "base", "bindings": bindings}, {"name": "ops", "parent": "base"}],
        "bots": [
            {
                "name": "Ops",
                "roles": ["ops"],
                "bindings": [{"resource": "web1", "scope": {"commands": commands}}],
            }
        ],
    }
    manifest.apply(lambda: actor, document, workspace_id=actor.workspace_id)
    return actor.workspace_id, Bot.objects.get(name="Ops")


def main():
    from django.core.management import call_command

    from bots.runtime import guardian
    from bots.tools import RunContext
    from monstrum.core.prepared import Select

    call_command("migrate", verbosity=0)
    context = RunContext(*set_scene())
    reading, read = [0.0], Select.rows

    def timed(self, **values):
        started = time.process_time()
        rows = read(self, **values)
        reading[0] += time.process_time() - started
        return rows

    Select.rows = timed
    ssh, mcp = "web1__ssh_execute", "mcp9__tool_49"
    cases = [
        ("Command, first rule", ssh, {"command": "systemctl status unit0"}, "allow"),
        ("Command, last rule", ssh, {"command": "systemctl status unit500 x"}, "allow"),
        ("Command, no rule", ssh, {"command": "systemctl restart unit0"}, "deny"),
        ("Argument rule holds", mcp, {"project": "OPS", "title": "Disk"}, "allow"),
        ("Argument rule fails", mcp, {"project": "HR"}, "deny"),
    ]
    started = time.process_time()
    offers = guardian.resolve(context)
    guardian.decide(context, offers, *cases[0][1:3])
    first = (time.process_time() - started) * 1000
    print(
        f"{len(offers)} tools. The first decision after a change compiles them: {first:.0f} ms.\n"
    )
    print("| Call | CPU ms, reads aside: median | p99 | Reads, CPU ms | All, wall ms |")
    print("|---|---|---|---|---|")
    for label, tool, arguments, verdict in cases:
        own, reads, wall = [], [], []
        for _ in range(ROUNDS):
            reading[0], cpu, clock = 0, time.process_time(), time.perf_counter()
            decision = guardian.decide(context, guardian.resolve(context), tool, arguments)
            own.append(time.process_time() - cpu - reading[0])
            wall.append(time.perf_counter() - clock)
            reads.append(reading[0])
            assert decision.verdict == verdict, decision
        p99 = statistics.quantiles(own, n=100)[-1]
        figures = (statistics.median(own), p99, statistics.median(reads), statistics.median(wall))
        print(f"| {label} | {' | '.join(f'{each * 1000:.2f}' for each in figures)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            DJANGO_SETTINGS_MODULE="monstrum.settings",
            MONSTRUM_DATA_DIR=folder,
            DATABASE_URL="",
            REDIS_URL="",
        )
        django.setup()
        main()
