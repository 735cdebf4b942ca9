"""The asyncssh side. It never reads this machine's own SSH configuration, keys or agent."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import asyncssh

from bots.tools import Output, ToolError
from monstrum.core import outbound
from monstrum.core.errors import Invalid

CONNECT_SECONDS = 15


def public_key(text: str) -> str:
    """The key in its plain OpenSSH form. A line of `ssh-keyscan` or known_hosts works too."""
    words = text.split()
    for kind, data in zip(words, words[1:], strict=False):  # noqa: RUF007
        with suppress(asyncssh.KeyImportError, ValueError):
            return _plain(asyncssh.import_public_key(f"{kind} {data}"))
    raise Invalid("This is not a public key. It looks like: ssh-ed25519 AAAA...")


def private_key(secret: Mapping[str, str]) -> asyncssh.SSHKey:
    try:
        return asyncssh.import_private_key(
            secret["private_key"] + "\n", secret.get("passphrase") or None
        )
    except ValueError as error:
        raise Invalid(
            {"private_key": f"The key cannot be read: {error}. Paste the whole private key file."}
        ) from None


def fingerprint(host_key: str) -> str:
    return asyncssh.import_public_key(host_key).get_fingerprint()


async def scan(config: Mapping[str, Any]) -> str:
    async with _reaching(config) as address:
        key = await asyncssh.get_server_host_key(address, config["port"], config=None)
    if key is None:
        raise ToolError("The server presented no host key.")
    return _plain(key)


@asynccontextmanager
async def connect(
    config: Mapping[str, Any], secret: Mapping[str, str]
) -> AsyncIterator[asyncssh.SSHClientConnection]:
    if not config["host_key"]:
        raise ToolError("The host key is not pinned yet. Confirm it on the resource's page.")
    # A passphrase takes a deliberate fraction of a second to check.
    keys = [await asyncio.to_thread(private_key, secret)] if secret.get("private_key") else None
    async with _reaching(config) as address:
        connection = await asyncssh.connect(
            address,
            config["port"],
            username=config["username"],
            client_keys=keys,
            password=secret.get("password"),
            known_hosts=([asyncssh.import_public_key(config["host_key"])], [], []),
            config=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
        )
    try:
        yield connection
    finally:
        connection.close()


async def run(connection: asyncssh.SSHClientConnection, command: str) -> Output:
    data = bytearray()
    try:
        process = await connection.create_process(
            command, stdin=asyncssh.DEVNULL, stderr=asyncssh.STDOUT, encoding=None
        )
        try:
            while chunk := await process.stdout.read(2**16):
                data += chunk
                if len(data) > outbound.MAX_BYTES:
                    return Output(
                        f"{data.decode(errors='replace')}\n[stopped: the output is over 5 MB]"
                    )
            await process.wait_closed()
        finally:
            if process.returncode is None:  # Cancelled, timed out or cut short.
                with suppress(OSError):
                    process.kill()
    except (asyncssh.Error, OSError) as error:
        raise ToolError(
            f"The connection broke ({error}). The command's outcome is unknown."
        ) from None
    text = data.decode(errors="replace")
    if process.returncode == 0:
        return Output(text)
    status = "unknown" if process.returncode is None else process.returncode
    return Output(f"{text}\n[exit status {status}]".lstrip(), is_error=True)


@asynccontextmanager
async def _reaching(config: Mapping[str, Any]) -> AsyncIterator[str]:
    """Yield the checked address to connect to, and turn a failure into its explanation."""
    place = f"{config['host']}:{config['port']}"
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            addresses = await outbound.resolve(
                config["host"], config["port"], outbound.TYPED_BY_ADMINISTRATOR
            )
            yield min(addresses, key=lambda address: ":" in address)
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed):
        raise ToolError(
            f"The host key of {place} is not the pinned one, so no credential was sent. "
            "If the server was reinstalled, confirm its new key on the resource's page."
        ) from None
    except asyncssh.PermissionDenied:
        raise ToolError(
            f"{place} rejected the credential for {config['username']}. Check the username, and the key or password."
        ) from None
    except (asyncssh.Error, OSError, outbound.OutboundError) as error:
        raise ToolError(
            f"{outbound.explain(error, place)} Check the host and port, and that sshd is running."
        ) from None


def _plain(key: asyncssh.SSHKey) -> str:
    return " ".join(key.export_public_key().decode().split()[:2])
