"""Runs git with none of this machine's configuration, and reaches a remote with a credential."""

import base64
import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from yarl import URL

from bots.tools import ToolError
from monstrum.core import outbound
from resources.repositories import processes

_SETTINGS = {"core.hooksPath": os.devnull, "core.quotePath": "false", "gc.auto": "0"}
_PASSED_ON = ("PATH", "GIT_SSL_CAINFO", "SSL_CERT_FILE", "SSL_CERT_DIR")


def url_of(text: str) -> URL:
    """Reads `git@host:path` too."""
    if short := re.fullmatch(r"(\w[\w.-]*@[\w.-]+):(?!//)(.+)", text):
        text = f"ssh://{short[1]}/{short[2].removeprefix('/')}"
    return URL(text)


async def attempt(
    *arguments: object, settings: Mapping[str, str] | None = None, **options: Any
) -> processes.Finished:
    if not (program := shutil.which("git")):
        raise ToolError("git is not installed on the server. Install it, then try again.")
    # In the environment, unlike on the command line, other users cannot read a credential.
    pairs = {**_SETTINGS, **(settings or {})}
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1", GIT_TERMINAL_PROMPT="0")
    env.update(LC_ALL="C.UTF-8", GIT_LITERAL_PATHSPECS="1", GIT_CONFIG_COUNT=str(len(pairs)))
    for index, (key, value) in enumerate(pairs.items()):
        env.update({f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value})
    return await processes.run([program, *arguments], env=env, **options)


async def git(*arguments: object, **options: Any) -> bytes:
    done = await attempt(*arguments, **options)
    if done.status != 0:
        raise ToolError(f"git failed: {done.errors.strip()[-600:] or 'its output is too long'}")
    return done.output


async def with_remote(
    config: Mapping[str, Any], secret: Mapping[str, str], *arguments: object
) -> bytes:
    """Run a command that contacts the repository's URL, at a checked address only."""
    url = url_of(config["url"])
    settings = {"protocol.allow": "never", f"protocol.{url.scheme}.allow": "always"}
    if url.scheme == "file":
        return await git(*arguments, settings=settings)
    host, port = url.raw_host or "", url.port or 22
    try:
        addresses = await outbound.resolve(host, port, outbound.TYPED_BY_ADMINISTRATOR)
    except (OSError, outbound.OutboundError) as error:
        raise ToolError(f"{outbound.explain(error, host)} Check the repository's URL.") from None
    if url.scheme != "ssh":
        pinned = ",".join(f"[{address}]" if ":" in address else address for address in addresses)
        settings["http.followRedirects"] = "false"
        if host not in addresses:
            settings["http.curloptResolve"] = f"{host}:{port}:{pinned}"
        if secret.get("token"):
            pair = f"{config['username'] or 'git'}:{secret['token']}".encode()
            settings["http.extraHeader"] = f"Authorization: Basic {base64.b64encode(pair).decode()}"
        return await git(*arguments, settings=settings)
    with tempfile.TemporaryDirectory() as folder:
        key = _private_file(folder, "key", secret.get("private_key", ""))
        known = _private_file(folder, "known", f"pinned {config['host_key']}")
        options = {
            "HostName": min(addresses, key=lambda address: ":" in address),
            "HostKeyAlias": "pinned",
            "UserKnownHostsFile": known,
            "GlobalKnownHostsFile": os.devnull,
            "StrictHostKeyChecking": "yes",
            "IdentitiesOnly": "yes",
            "BatchMode": "yes",
        }
        command = [
            "ssh",
            "-F",
            os.devnull,
            "-i",
            str(key),
            *(f"-o{k}={v}" for k, v in options.items()),
        ]
        return await git(*arguments, settings={**settings, "core.sshCommand": shlex.join(command)})


def _private_file(folder: str, name: str, text: str) -> Path:
    (path := Path(folder, name)).touch(0o600)
    path.write_text(text + "\n")
    return path
