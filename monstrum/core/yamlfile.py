"""Reads and writes YAML, with limits on size, depth and what aliases expand to."""

import unicodedata
from decimal import Decimal
from typing import Any

import yaml

from monstrum.core.errors import Invalid

MAX_BYTES = 5 * 2**20
MAX_DEPTH = 50


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise Invalid(f"Line {key.start_mark.line + 1}: {key.value} is given twice.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_text(self, node: Any) -> str:
        return unicodedata.normalize("NFC", node.value)


# JSON has no dates, and an accent typed on a Mac must equal the same accent typed elsewhere.
for _tag in ("str", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_text)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        style = "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(Decimal, lambda dumper, value: dumper.represent_float(float(value)))
_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(dict, _Dumper.represent_dict)
_Dumper.add_multi_representer(list, _Dumper.represent_list)


def load(source: bytes | str) -> Any:
    if len(source) > MAX_BYTES:
        raise Invalid(f"The file is over the limit of {MAX_BYTES // 2**20} MB.")
    try:
        _measure(source)
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"Line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        hint = " Indent with spaces, not tabs." if "cannot start any token" in str(error) else ""
        raise Invalid(f"{place}not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        reason = getattr(error, "reason", error)
        raise Invalid(f"The file cannot be read ({reason}). Save it as UTF-8 YAML.") from None


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def _measure(source: bytes | str) -> None:
    """Refuse a document that is too deep or too large once its aliases are expanded."""
    size = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # Size and height of what each one names.
    open_nodes: list[list[Any]] = [[None, 0, 0]]  # Anchor, size at its start, height so far.
    for event in yaml.parse(source, _Loader):
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([event.anchor, size, 0])
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, inner = open_nodes.pop()
            anchors[anchor] = (size - start, height := inner + 1)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (len(event.value) + 1, 0)
            size += len(event.value) + 1
        elif isinstance(event, yaml.AliasEvent):
            if any(node[0] == event.anchor for node in open_nodes):
                raise Invalid(f"The alias *{event.anchor} refers to itself.")
            more, height = anchors.get(event.anchor, (0, 0))
            size += more
        open_nodes[-1][2] = max(open_nodes[-1][2], height)
        if len(open_nodes) - 1 + height > MAX_DEPTH:
            raise Invalid(f"The file is nested more than {MAX_DEPTH} levels deep.")
        if size > 2 * MAX_BYTES:
            raise Invalid("The file's aliases expand past the size limit.")
