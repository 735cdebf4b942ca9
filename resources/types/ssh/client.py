"""The asyncssh side. It never reads this machine's own SSH configuration, keys or agent."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Any

import asyncssh

from bots.tools import Output, ToolError
from monstrum.core import outbound
from monstrum.core.errors import Invalid
from resources.scopes.hosts import address_of
from resources.types.ssh.fleet import Host

Connection = asyncssh.SSHClientConnection
Tunnel = Connection | None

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


async def scan(hosts: Sequence[Host], secret: Mapping[str, str]) -> list[str | ToolError]:
    """The key that each host presents. Only a pinned jump host is sent the credential."""

    async def read(host: Host, tunnel: Tunnel) -> str:
        async with _reaching(host) as address:
            key = await asyncssh.get_server_host_key(address, host.port, tunnel=tunnel, config=None)
        if key is None:
            raise ToolError("The server presented no host key.")
        return _plain(key)

    try:
        async with _tunnel(hosts[0], await _login(secret) if hosts[0].jump else {}) as tunnel:
            return await asyncio.gather(*(_outcome(read(host, tunnel)) for host in hosts))
    except ToolError as error:
        return [error] * len(hosts)


async def log_in(hosts: Sequence[Host], secret: Mapping[str, str]) -> None:
    """Log in to each host, and name those that fail."""

    async def visit(host: Host) -> None:
        async with _session(host, login, tunnel):
            pass

    login = await _login(secret)
    async with _tunnel(hosts[0], login) as tunnel:
        outcomes = await asyncio.gather(*(_outcome(visit(host)) for host in hosts))
    failures = [(host, error) for host, error in zip(hosts, outcomes, strict=True) if error]
    if failures and len(hosts) == 1:
        raise failures[0][1]
    if failures:
        lines = "".join(f"\n{host.name}: {error}" for host, error in failures)
        raise ToolError(f"{len(failures)} of {len(hosts)} hosts failed.{lines}")


@asynccontextmanager
async def connect(host: Host, secret: Mapping[str, str]) -> AsyncIterator[Connection]:
    login = await _login(secret)
    async with _tunnel(host, login) as tunnel, _session(host, login, tunnel) as connection:
        yield connection


async def _outcome(work: Any) -> Any:
    try:
        return await work
    except ToolError as error:
        return error


async def _login(secret: Mapping[str, str]) -> dict[str, Any]:
    # A passphrase takes a deliberate fraction of a second to check.
    keys = [await asyncio.to_thread(private_key, secret)] if secret.get("private_key") else None
    return {"client_keys": keys, "password": secret.get("password")}


def _tunnel(host: Host, login: dict[str, Any]) -> AbstractAsyncContextManager[Tunnel]:
    return _session(host.jump, login, None) if host.jump else nullcontext()


@asynccontextmanager
async def _session(host: Host, login: dict[str, Any], tunnel: Tunnel) -> AsyncIterator[Connection]:
    if not host.host_key:
        raise ToolError(
            f"The host key of {host.place} is not pinned yet. Confirm it on the resource's page."
        )
    async with _reaching(host) as address:
        connection = await asyncssh.connect(
            address,
            host.port,
            tunnel=tunnel,
            username=host.username,
            known_hosts=([asyncssh.import_public_key(host.host_key)], [], []),
            config=None,
            agent_path=None,
            gss_host=None,
            x509_trusted_certs=None,
            **login,
        )
    try:
        yield connection
    finally:
        connection.close()


async def run(connection: Connection, command: str) -> Output:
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
async def _reaching(host: Host) -> AsyncIterator[str]:
    """Yield the checked address to connect to, and turn a failure into its explanation."""
    place, reach = host.place, outbound.TYPED_BY_ADMINISTRATOR
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            if host.jump and not address_of(host.host):
                yield host.host  # Only the jump host can look this name up.
            else:
                addresses = await outbound.resolve(host.host, host.port, reach)
                yield min(addresses, key=lambda address: ":" in address)
    except asyncssh.ChannelOpenError as error:
        raise ToolError(f"The jump host cannot reach {place}: {error.reason}.") from None
    except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed):
        raise ToolError(
            f"The host key of {place} is not the pinned one, so no credential was sent. "
            "If the server was reinstalled, confirm its new key on the resource's page."
        ) from None
    except asyncssh.PermissionDenied:
        raise ToolError(
            f"{place} rejected the credential for {host.username}. Check the username, and the key or password."
        ) from None
    except (asyncssh.Error, OSError, outbound.OutboundError) as error:
        raise ToolError(
            f"{outbound.explain(error, place)} Check the host and port, and that sshd is running."
        ) from None


def _plain(key: asyncssh.SSHKey) -> str:
    return " ".join(key.export_public_key().decode().split()[:2])
