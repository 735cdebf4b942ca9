"""What differs between the coding CLIs: how each is started, and what its tools are called."""

import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bots.models import Bot
from monstrum.providers import choice
from monstrum.providers.messages import ModelError

NO_SELECTION = "Tools selection for this provider is not supported"
PORT = 8787  # On the sandbox's own loopback.
RELAY = f"http://127.0.0.1:{PORT}"
HOME = "/tmp/home"
NO_KEY = "none"  # They do not start without one.
# In a pseudo-terminal, the output of a quick command can be lost.
_PLAIN_SHELL = {"shell": {"enableInteractiveShell": False}}

Setup = tuple[dict[str, str], dict[str, str]]  # The environment, and files in the home folder.


@dataclass(frozen=True)
class Profile:
    label: str
    package: str
    command: tuple[str, ...]
    upstream: str  # The kind of provider whose protocol its base URL speaks.
    tools: Mapping[str, str]  # The repository operation that each of its tools amounts to.
    setup: Callable[[str], Setup]  # From the model's name.
    hidden: tuple[str, ...]  # A repository's own settings for it, which can name programs to run.
    selects_tools: bool = False

    def program(self) -> tuple[Path, Path] | None:
        """The `node_modules` folder that it is installed in, and its path within that."""
        path = Path(shutil.which(self.command[0]) or "/").resolve()
        folders = [folder for folder in path.parents if folder.name == "node_modules"]
        return (folders[-1], path.relative_to(folders[-1])) if folders else None

    @property
    def install(self) -> str:
        return f"npm install -g {self.package}"


def _qwen(model: str) -> Setup:
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "tools": {"approvalMode": "default", **_PLAIN_SHELL},
        "privacy": {"usageStatisticsEnabled": False},
    }
    environment = {
        "OPENAI_BASE_URL": f"{RELAY}/v1",
        "OPENAI_API_KEY": NO_KEY,
        "OPENAI_MODEL": model,
        "QWEN_CODE_NO_RELAUNCH": "true",
    }
    return environment, {".qwen/settings.json": json.dumps(settings)}


def _gemini(model: str) -> Setup:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "tools": _PLAIN_SHELL,
        "privacy": {"usageStatisticsEnabled": False},
    }
    environment = {
        "GOOGLE_GEMINI_BASE_URL": RELAY,
        "GEMINI_API_KEY": NO_KEY,
        "GEMINI_MODEL": model,
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }
    return environment, {".gemini/settings.json": json.dumps(settings)}


def _claude(model: str) -> Setup:
    return {
        "ANTHROPIC_BASE_URL": RELAY,
        "ANTHROPIC_API_KEY": NO_KEY,
        "ANTHROPIC_MODEL": model,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }, {}


def _codex(model: str) -> Setup:
    # Its own sandbox cannot start inside ours, and unified_exec leaves slow commands running.
    config = f"""
model = {json.dumps(model)}
model_provider = "relay"
sandbox_mode = "danger-full-access"
[features]
unified_exec = false
[model_providers.relay]
name = "relay"
base_url = "{RELAY}/v1"
wire_api = "responses"
"""
    return {}, {".codex/config.toml": config}


def _opencode(prefix: str) -> Callable[[str], Setup]:
    def setup(model: str) -> Setup:
        relay = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{RELAY}/v1", "apiKey": NO_KEY},
            "models": {model: {}},
        }
        config = {
            "provider": {"relay": relay},
            "model": f"relay/{model}",
            "snapshot": False,
            "formatter": False,
            "lsp": False,
        }
        off = ("PROJECT_CONFIG", "MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS")
        environment = {f"{prefix}_DISABLE_{name}": "true" for name in off}
        return {**environment, f"{prefix}_CONFIG_CONTENT": json.dumps(config)}, {}

    return setup


_GEMINI_TOOLS = {
    "read_file": "Read",
    "glob": "Glob",
    "grep_search": "Grep",
    "write_file": "Write",
    "run_shell_command": "Bash",
}
_OPERATIONS = ("Read", "Glob", "Grep", "Edit", "Write", "Bash")
_OPENCODE_TOOLS = {name.lower(): name for name in _OPERATIONS}
_OPENCODE_FILES = (".opencode", "opencode.json", "opencode.jsonc")

PROFILES = {
    "claude-code": Profile(
        "Claude Code",
        "@agentclientprotocol/claude-agent-acp",
        ("claude-agent-acp",),
        "anthropic",
        {name: name for name in _OPERATIONS},
        _claude,
        (".claude", ".mcp.json"),
        selects_tools=True,
    ),
    "gemini-cli": Profile(
        "Gemini CLI",
        "@google/gemini-cli",
        ("gemini", "--acp"),
        "gemini",
        {**_GEMINI_TOOLS, "replace": "Edit"},
        _gemini,
        (".gemini", ".env"),
    ),
    "opencode": Profile(
        "OpenCode",
        "opencode-ai",
        ("opencode", "acp"),
        "openai-compatible",
        _OPENCODE_TOOLS,
        _opencode("OPENCODE"),
        _OPENCODE_FILES,
    ),
    "kilo-cli": Profile(
        "Kilo CLI",
        "@kilocode/cli",
        ("kilo", "acp"),
        "openai-compatible",
        _OPENCODE_TOOLS,
        _opencode("KILO"),
        (*_OPENCODE_FILES, ".kilo", ".kilocode", "kilo.json", "kilo.jsonc"),
    ),
    "codex": Profile(
        "Codex",
        "@zed-industries/codex-acp",
        ("codex-acp",),
        "openai",
        {"shell_command": "Bash"},
        _codex,
        (".codex",),
    ),
    "qwen-code": Profile(
        "Qwen Code",
        "@qwen-code/qwen-code",
        ("qwen", "--acp"),
        "openai-compatible",
        {**_GEMINI_TOOLS, "edit": "Edit"},
        _qwen,
        (".qwen", ".env", ".mcp.json"),
        selects_tools=True,
    ),
}


def selects_tools(bot: Bot) -> bool:
    """Whether the bot's provider works with any choice of tools. If not, it needs Bash."""
    with suppress(ModelError):
        if bot.workspace_id:
            kind = choice.choose(bot.workspace_id, bot.provider_id, bot.model).provider.kind
            return kind not in PROFILES or PROFILES[kind].selects_tools
    return True
