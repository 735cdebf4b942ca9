"""The installation's keys: one file in the data folder, outside the database."""

import contextlib
import os
import secrets
import tempfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

FILE_NAME = "keys.json"


class Keys(msgspec.Struct, frozen=True):
    django: str
    audit: bytes
    encryption: dict[str, bytes]  # By key id. The last one encrypts; all of them decrypt.


def load(folder: Path) -> Keys:
    """Looks at the file each time, so that a rotation reaches processes that are running."""
    try:
        found = os.stat(path := os.path.join(folder, FILE_NAME))
    except FileNotFoundError:
        _generate(folder / FILE_NAME)
        return load(folder)
    return _read(path, found.st_mtime_ns, found.st_size)


@lru_cache(maxsize=4)
def _read(path: str, *_version: int) -> Keys:
    return msgspec.json.decode(Path(path).read_bytes(), type=Keys)


def add_encryption_key(folder: Path) -> str:
    keys, new = load(folder), _new_encryption_key()
    _write(folder / FILE_NAME, replace(keys, encryption={**keys.encryption, **new}), os.replace)
    return next(iter(new))


def drop_encryption_keys(folder: Path, keep: set[str]) -> int:
    """Forget all but these and the current one. Returns how many were dropped."""
    keys = load(folder)
    keep = {*keep, [*keys.encryption][-1]}
    kept = {key_id: key for key_id, key in keys.encryption.items() if key_id in keep}
    _write(folder / FILE_NAME, replace(keys, encryption=kept), os.replace)
    return len(keys.encryption) - len(kept)


def _new_encryption_key() -> dict[str, bytes]:
    return {secrets.token_hex(4): secrets.token_bytes(32)}


def _generate(path: Path) -> None:
    keys = Keys(secrets.token_urlsafe(48), secrets.token_bytes(32), _new_encryption_key())
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A link never replaces a file, so two first starts agree on one set of keys.
    with contextlib.suppress(FileExistsError):
        _write(path, keys, os.link)


def _write(path: Path, keys: Keys, put: Callable[[str, Path], None]) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:  # Mode 0600.
        try:
            draft.write(msgspec.json.encode(keys))
            draft.flush()
            os.fsync(draft.fileno())
            put(draft.name, path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
