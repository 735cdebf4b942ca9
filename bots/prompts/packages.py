"""Reads and writes the Agent Skills format: a SKILL.md, alone or in a zip with other files."""

import io
import re
import stat
import unicodedata
import zipfile
import zlib
from dataclasses import dataclass
from typing import Any

from monstrum.core import yamlfile
from monstrum.core.errors import Invalid, describe

MAX_BYTES = 25 * 2**20
MAX_FILES = 1000
MAIN = "SKILL.md"

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.S | re.M)
# Folders, and what tools leave behind.
_SKIPPED = re.compile(r"/$|(^|/)(__MACOSX/|\.git/|\._[^/]*$|\.DS_Store$|Thumbs\.db$)")


@dataclass
class Package:
    fields: dict[str, Any]  # name, description, instructions, metadata
    files: dict[str, bytes] | None  # None for a SKILL.md alone, which says nothing about files.


def read(data: bytes) -> Package:
    if not data.startswith(b"PK"):
        return Package(_parse(data), None)
    files = _unpack(data)
    mains = [path for path in files if path.rpartition("/")[2].lower() == MAIN.lower()]
    if not mains:
        raise Invalid(f"The archive has no {MAIN}.")
    main = min(mains, key=lambda path: path.count("/"))
    folder = main[: -len(MAIN)]
    if outside := [path for path in files if not path.startswith(folder)]:
        raise Invalid(f"{outside[0]} is outside the folder {folder}. Upload one skill at a time.")
    fields = _parse(files.pop(main))
    return Package(fields, {path.removeprefix(folder): content for path, content in files.items()})


def write(fields: dict[str, Any], files: dict[str, bytes]) -> bytes:
    head = {"name": fields["name"], "description": fields["description"], **fields["metadata"]}
    main = f"---\n{yamlfile.dump(head)}---\n\n{fields['instructions']}\n".encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in {MAIN: main, **files}.items():
            archive.writestr(f"{fields['name']}/{path}", content)
    return buffer.getvalue()


def check_path(path: str) -> str:
    path = unicodedata.normalize("NFC", path.replace("\\", "/")).removeprefix("./")
    if (
        {"", ".", ".."} & set(path.split("/"))
        or ":" in path
        or not path.isprintable()
        or len(path) > 300
    ):
        raise Invalid(f"{path[:100]!r} is not a safe path inside a skill.")
    return path


def check_size(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise Invalid(
            f"A skill can hold {MAX_FILES:,} files and {MAX_BYTES // 2**20} MB at most, unpacked."
        )


def _parse(data: bytes) -> dict[str, Any]:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise Invalid(f"{MAIN} is not UTF-8 text. Save it as UTF-8.") from None
    if not (parts := _FRONT_MATTER.match(unicodedata.normalize("NFC", text))):
        raise Invalid(f"{MAIN} must start with its name and description between two --- lines.")
    try:
        head = yamlfile.load(parts[1])
    except Invalid as error:
        raise Invalid(
            f"The front matter of {MAIN}: {describe(error)} Quote a value that holds a colon."
        ) from None
    if not isinstance(head, dict):
        raise Invalid(f"The front matter of {MAIN} must give a name and a description.")
    head = {str(key).lower(): value for key, value in head.items()}
    own = {key: head.pop(key) for key in ("name", "description") if key in head}
    return {**own, "instructions": parts[2], "metadata": head}


def _unpack(data: bytes) -> dict[str, bytes]:
    files = {}
    try:
        # macOS writes UTF-8 names without saying so.
        with zipfile.ZipFile(io.BytesIO(data), metadata_encoding="utf-8") as archive:
            members = [
                m for m in archive.infolist() if not _SKIPPED.search(m.filename.replace("\\", "/"))
            ]
            check_size(len(members), sum(member.file_size for member in members))
            for member in members:
                path = check_path(member.filename)
                if stat.S_ISLNK(member.external_attr >> 16) or path in files:
                    raise Invalid(f"{path} is a link, or is in the archive twice.")
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Invalid(
                        f"{path} is not compressed with deflate. Zip it the ordinary way."
                    )
                with archive.open(member) as stream:
                    files[path] = stream.read(member.file_size + 1)
    except UnicodeDecodeError:
        raise Invalid(
            "A file's name in the zip is not UTF-8. Rename the file, or zip it with UTF-8 names."
        ) from None
    except (zipfile.BadZipFile, RuntimeError, EOFError, ValueError, zlib.error) as error:
        raise Invalid(f"The zip cannot be read: {error}") from None
    return files
