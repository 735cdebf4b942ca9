"""Uploaded files as parts of a message."""

import base64
import io
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from django.core.files import File

from bots.history.models import Task
from bots.runtime.tasks import MAX_MESSAGE_CHARACTERS
from monstrum.core.errors import Invalid
from monstrum.providers.messages import Image, Part, Text

MAX_FILES = 10
MAX_IMAGE_BYTES = 3_500_000  # Under 5 MB once it is base64, which every provider takes.
# By content, not by name: a provider would refuse a mislabelled image in every later turn too.
IMAGE_TYPES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}


def read(files: Sequence[File]) -> list[Part]:
    if len(files) > MAX_FILES:
        raise Invalid({"files": f"A message can have {MAX_FILES} attachments at most."})
    parts = [_part(str(file.name), file.read()) for file in files]
    if sum(len(part.text) for part in parts if isinstance(part, Text)) > MAX_MESSAGE_CHARACTERS:
        raise Invalid(
            {"files": f"Attached text can have {MAX_MESSAGE_CHARACTERS:,} characters at most."}
        )
    return parts


def _part(name: str, raw: bytes) -> Part:
    for media_type, signature in IMAGE_TYPES.items():
        if re.match(signature, raw, re.DOTALL):
            if len(raw) > MAX_IMAGE_BYTES:
                raise Invalid({"files": f"{name} is over {MAX_IMAGE_BYTES / 1e6} MB. Shrink it."})
            return Image(media_type, base64.b64encode(raw).decode(), name)
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise Invalid(
            {"files": f"{name} is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image."}
        ) from None
    return Text(f"\n\nAttached file {name}:\n\n{text}", {"file": {"name": name}})


def of_task(task: Task) -> list[Text | Image]:
    """They wait in the task until it starts, and are then part of its first message."""
    stored: Any = task.attachments
    if not stored and task.tainted:  # A task with attachments always is.
        first = task.messages.filter(role="user").first()
        stored = first.parts[1:] if first else []
    return [p for p in msgspec.convert(stored, list[Part]) if isinstance(p, Text | Image)]


def name_of(part: Part) -> str:
    if isinstance(part, Text):
        return part.extra.get("file", {}).get("name") or "Text"
    return getattr(part, "name", "") or "Image"
