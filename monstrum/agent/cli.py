"""The command line of `monstrum-agent`."""

import argparse
import asyncio
import ipaddress
import logging
import os
import signal
import sys
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from yarl import URL

from monstrum.agent import protocol

KEY_VARIABLE = "MONSTRUM_AGENT_KEY"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="monstrum-agent",
        description="Offer this machine's MCP servers and Python functions to Monstrum's bots.",
        epilog=f"The key comes from the environment variable {KEY_VARIABLE}, or from --key-file.",
    )
    add = parser.add_argument
    add("--url", type=URL, required=True, help="Monstrum's address, as in a browser")
    add("--key-file", type=Path, metavar="FILE", help="a file that holds the Agent's key")
    for name, text in (
        ("--config", "JSON with MCP servers under mcpServers"),
        ("--tools", "Python file with functions marked @tool"),
    ):
        add(
            name, type=Path, metavar="FILE", action="append", default=[], help=f"{text}; repeatable"
        )
    add("--allow-http", action="store_true", help="send the key unencrypted to another machine")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(argv)
    url = options.url
    if url.scheme not in ("http", "https") or not url.host:
        parser.error("--url must start with http:// or https://.")
    if url.scheme == "http" and not (_is_local(url.host) or options.allow_http):
        parser.error("Over http, anyone on the way can read the key. Use https, or --allow-http.")
    if not (options.config or options.tools):
        parser.error("There is nothing to offer. Give --config, --tools or both.")

    key = os.environ.pop(KEY_VARIABLE, "")  # So that nothing started from here inherits it.
    try:
        key = (options.key_file.read_text("utf-8-sig") if options.key_file else key).strip()
    except (OSError, ValueError) as error:
        parser.error(f"The key file cannot be read: {error}")
    if not (key and key.isascii() and key.isprintable()):
        parser.error(f"Put the key from the Agents page in {KEY_VARIABLE}, or use --key-file.")

    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("monstrum-agent").setLevel(logging.INFO)
    from monstrum.agent import bridge, config

    try:
        listed: list[tuple[str, Any]] = [
            *(item for path in options.config for item in config.read_servers(path).items()),
            *((path.stem, config.read_functions(path)) for path in options.tools),
        ]
        if len(servers := dict(listed)) < len(listed):
            raise config.ConfigError("Two servers or files have the same name. Rename one.")
        if not 0 < len(servers) <= protocol.MAX_SOURCES:
            raise config.ConfigError(f"List from 1 to {protocol.MAX_SOURCES} servers and files.")
        work = bridge.Bridge(url, key, servers).run(use_proxy=not _is_local(url.host))
        with suppress(KeyboardInterrupt, asyncio.CancelledError):
            asyncio.run(_until_stopped(work))
    except (config.ConfigError, bridge.Fatal) as error:
        sys.exit(str(error))


async def _until_stopped(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    with suppress(NotImplementedError):  # Windows has no such handlers.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    await task


def _is_local(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
