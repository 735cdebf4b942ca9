"""Runs a program with bounded output, and leaves nothing of it behind."""

import asyncio
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from monstrum.core.outbound import MAX_BYTES

PIPE = asyncio.subprocess.PIPE


@dataclass(frozen=True)
class Finished:
    status: int | None  # None when it was stopped for writing too much.
    output: bytes
    errors: str


@asynccontextmanager
async def started(
    command: Sequence[object], **options: Any
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Leaving the block, by a cancel or a timeout too, kills the program's process group."""
    process = await asyncio.create_subprocess_exec(
        *map(str, command), start_new_session=True, **options
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


async def run(
    command: Sequence[object], *, stdin: bytes = b"", limit: int = MAX_BYTES, **options: Any
) -> Finished:
    # Input comes from a file: a program may be gone before a pipe to it is written.
    with tempfile.TemporaryFile() as source:
        source.write(stdin)
        source.seek(0)
        async with started(command, stdin=source, stdout=PIPE, stderr=PIPE, **options) as process:
            return await _collect(process, limit)


async def _collect(process: asyncio.subprocess.Process, limit: int) -> Finished:
    assert process.stdout and process.stderr
    errors = asyncio.ensure_future(_read(process.stderr, 2**16, drain=True))
    try:
        output = await _read(process.stdout, limit)
        if len(output) > limit:
            return Finished(None, output[:limit], "")
        return Finished(await process.wait(), output, (await errors).decode(errors="replace"))
    finally:
        errors.cancel()


async def _read(stream: asyncio.StreamReader, limit: int, drain: bool = False) -> bytes:
    data = bytearray()
    while (drain or len(data) <= limit) and (chunk := await stream.read(2**16)):
        if len(data) <= limit:
            data += chunk
    return bytes(data)
