"""Encryption of stored secrets, and their removal from text that leaves an executor."""

import base64
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings
from django.db import models

from monstrum.core import keys

REDACTED = "[redacted]"
_NONCE_BYTES = 12
_SHORTEST = 4  # Anything shorter is ordinary text, and removing it would reveal it.


class UnreadableSecret(Exception):
    pass


class SealedField(models.TextField):
    """A column that holds `seal()` output. The audit log notes that it changed, never how."""


def seal(value: Any, owner: str, *, previous: str = "") -> str:
    """Encrypt a JSON value so that it opens only for `owner`, such as "provider:7".

    An unchanged value returns `previous`, so that saving it again is not a change.
    """
    try:
        if previous and unseal(previous, owner) == value:
            return previous
    except UnreadableSecret:
        pass
    key_id, key = [*keys.load(settings.DATA_DIR).encryption.items()][-1]
    nonce = os.urandom(_NONCE_BYTES)
    data = AESGCM(key).encrypt(nonce, json.dumps(value).encode(), owner.encode())
    return f"{key_id}:{owner}:{base64.b64encode(nonce + data).decode()}"


def unseal(sealed: str, owner: str) -> Any:
    try:
        key = keys.load(settings.DATA_DIR).encryption[sealed.partition(":")[0]]
        raw = base64.b64decode(sealed.rpartition(":")[2])
        nonce, data = raw[:_NONCE_BYTES], raw[_NONCE_BYTES:]
        return json.loads(AESGCM(key).decrypt(nonce, data, owner.encode()))
    except (KeyError, ValueError, InvalidTag):
        raise UnreadableSecret("The stored secret cannot be decrypted. Enter it again.") from None


def owner_of(sealed: str) -> str:
    """Whom it claims to be for. Only for re-encrypting: a reader must know the owner itself."""
    return sealed.partition(":")[2].rpartition(":")[0]


def scrub(text: str, secrets: Iterable[Any]) -> str:
    """Replace every string inside `secrets`, plain or in its usual encodings."""
    forms = {form for secret in _strings(secrets) for form in _forms(secret)}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, REDACTED)
    return text


def _strings(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, dict | list):
            yield from _strings(value.values() if isinstance(value, dict) else value)
        elif isinstance(value, str) and len(value.strip()) >= _SHORTEST:
            yield value.strip()


def _forms(secret: str) -> Iterator[str]:
    raw = secret.encode()
    yield from (secret, quote(secret, safe=""), json.dumps(secret)[1:-1], raw.hex())
    yield base64.b64encode(raw).decode().rstrip("=")
    if len(raw) >= 12:
        # Inside a longer base64 text, a secret starts at one of three alignments.
        for skip in range(3):
            whole_groups = raw[skip : skip + (len(raw) - skip) // 3 * 3]
            yield base64.b64encode(whole_groups).decode()
    yield from (line for line in secret.splitlines() if len(line) >= 16 and line[0] != "-")
