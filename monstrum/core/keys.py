"""The installation's keys: one file in the data folder, outside the database."""

import contextlib
import os
import secrets
import tempfile
from functools import lru_cache
from pathlib import Path

import msgspec

FILE_NAME = "keys.json"


class Keys(msgspec.Struct, frozen=True):
    django: str
    audit: bytes
    encryption: dict[str, bytes]  # By key id. The last one encrypts; all of them decrypt.


def load(folder: Path) -> Keys:
    path = folder / FILE_NAME
    if not path.exists():
        _generate(path)
    return _read(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _read(path: Path, _modified: int) -> Keys:
    return msgspec.json.decode(path.read_bytes(), type=Keys)


def _generate(path: Path) -> None:
    keys = Keys(
        django=secrets.token_urlsafe(48),
        audit=secrets.token_bytes(32),
        encryption={secrets.token_hex(4): secrets.token_bytes(32)},
    )
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as draft:  # Created with mode 0600.
        draft.write(msgspec.json.encode(keys))
        draft.flush()
        os.fsync(draft.fileno())
        # A link never replaces a file, so two first starts agree on one set of keys.
        with contextlib.suppress(FileExistsError):
            os.link(draft.name, path)
