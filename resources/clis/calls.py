"""A call of a CLI's own tool, as the repository operation that the Guardian weighs."""

import shlex

from msgspec.structs import replace

from bots.tools import Arguments
from monstrum.providers.messages import ToolSpec
from resources.repositories.sandbox import ROOT

PLAN = "update_plan"
PLAN_TOOLS = ("TodoWrite", "todowrite", "todo_write", "write_todos", "update_plan")
_STATUSES = {"in_progress": "running", "completed": "done", "cancelled": "skipped"}
_FILE = ("file_path", "filePath")
_FOLDER = ("path", "dir_path", "directory", "workdir")
# For each argument of an operation, what the CLIs call it.
_NAMES = {
    "Read": {"path": _FILE, "offset": ("offset", "start_line"), "limit": ("limit",)},
    "Glob": {"pattern": ("pattern",), "path": _FOLDER},
    "Grep": {
        "pattern": ("pattern",),
        "path": _FOLDER,
        "glob": ("glob", "include", "include_pattern"),
        "ignore_case": ("-i",),
    },
    "Edit": {
        "path": _FILE,
        "old_string": ("old_string", "oldString"),
        "new_string": ("new_string", "newString"),
        "replace_all": ("replace_all", "replaceAll", "allow_multiple"),
    },
    "Write": {"path": _FILE, "content": ("content",)},
    "Bash": {"command": ("command",), "path": _FOLDER},
}
_HARMLESS = ("description", "instruction", "timeout", "end_line", "output_mode", "timeout_ms")


def narrowed(tool: ToolSpec, operation: str) -> ToolSpec:
    """Without the arguments that the Guardian would not see, such as which shell to run."""
    required = tool.schema.get("required", [])
    known = {*_HARMLESS, *required, *(n for names in _NAMES[operation].values() for n in names)}
    kept = {name: each for name, each in tool.schema.get("properties", {}).items() if name in known}
    return replace(tool, schema={"type": "object", "properties": kept, "required": required})


def as_plan(given: Arguments) -> Arguments:
    """A to-do list as the runtime's plan. One of another shape is left for the Guardian to refuse."""
    try:
        steps = [
            {
                "text": item.get("content") or item.get("description") or item["step"],
                "status": _STATUSES.get(item["status"], "pending"),
            }
            for item in given["todos" if "todos" in given else "plan"]
        ]
    except (LookupError, TypeError, AttributeError):
        return given
    return {"steps": steps}


def as_operation(operation: str, given: Arguments) -> Arguments:
    found = {
        ours: given[theirs]
        for ours, names in _NAMES[operation].items()
        for theirs in names
        if given.get(theirs) is not None
    }
    if isinstance(path := found.get("path"), str):
        found["path"] = f"{path}/".removeprefix(f"{ROOT}/").rstrip("/") or path.removeprefix(ROOT)
    if found.get("offset") == 0:
        del found["offset"]
    if operation == "Bash" and (folder := found.pop("path", "")) and "command" in found:
        found["command"] = f"cd -- {shlex.quote(str(folder))} || exit\n{found['command']}"
    return found
