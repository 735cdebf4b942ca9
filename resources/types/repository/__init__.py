"""A Git repository, with a private checkout for each conversation."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from rest_framework import serializers

from bots.tools import Denied, Output, RunContext
from monstrum.core import schema
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid
from resources.models import Binding, Resource
from resources.repositories import checkouts, files, git, paths, sandbox
from resources.repositories.changes import Branch
from resources.types import BoundCall, Operation, ResourceType, Secret, arguments

_TEXT = {"type": "string"}
_PATH = {"type": "string", "description": "Relative to the repository's root."}
_PATTERN = {"type": "string", "minLength": 1, "maxLength": 1000}
_COUNT = {"type": "integer", "minimum": 1}
_OPERATIONS = [
    Operation(
        "Read",
        "Read a text file, with line numbers. Cite what you use as path:line.",
        arguments(
            ["path"], path=_PATH, offset={**_COUNT, "description": "The first line."}, limit=_COUNT
        ),
        read_only=True,
    ),
    Operation(
        "Glob",
        "List the files that match a pattern such as src/**/*.py.",
        arguments(["pattern"], pattern=_PATTERN, path=_PATH),
        read_only=True,
    ),
    Operation(
        "Grep",
        "Find lines that match a regular expression, as path:line:text. Cite them as path:line.",
        arguments(
            ["pattern"],
            pattern=_PATTERN,
            path=_PATH,
            glob=_PATTERN,
            ignore_case={"type": "boolean"},
        ),
        read_only=True,
    ),
    Operation(
        "Edit",
        "Replace text that occurs exactly once in a file, or everywhere with replace_all.",
        arguments(
            ["path", "old_string", "new_string"],
            path=_PATH,
            old_string={**_TEXT, "minLength": 1},
            new_string=_TEXT,
            replace_all={"type": "boolean"},
        ),
    ),
    Operation(
        "Write",
        "Create or replace a file.",
        arguments(["path", "content"], path=_PATH, content=_TEXT),
    ),
    Operation(
        "Bash",
        "Run a command in the repository's root, in a sandbox with no network.",
        arguments(["command"], command={**_TEXT, "maxLength": 30_000}),
    ),
]
_ON_FILES = {"Read": files.read, "Glob": files.glob, "Edit": files.edit, "Write": files.write}


class Config(schema.Schema):
    url = serializers.CharField(
        label="Git URL",
        max_length=1000,
        style={"placeholder": "https://example.org/app.git", "width": 8},
    )
    branch = Branch(
        default="", allow_blank=True, style={"placeholder": "The default branch", "width": 4}
    )
    username = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="For https, if the host wants one beside the token.",
        style={"width": 4},
    )
    host_key = serializers.CharField(
        default="",
        allow_blank=True,
        help_text="For ssh: the host's public key, as ssh-keyscan prints it.",
        style={"width": 8},
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        from resources.types.ssh.client import public_key

        try:
            url = git.url_of(attrs["url"])
        except ValueError:
            raise Invalid({"url": "This is not a URL."}) from None
        if url.scheme not in ("https", "http", "ssh", "file") or not (
            url.host or url.scheme == "file"
        ):
            raise Invalid({"url": "Enter an https://, ssh://, git@host:path or file:// URL."})
        if not attrs["url"].startswith((f"{url.scheme}://", f"{url.user}@")):
            raise Invalid({"url": f"Start the URL with {url.scheme}://."})
        if url.password or (url.user and url.scheme != "ssh"):
            raise Invalid({"url": "Leave the user and token out of the URL: they have fields."})
        if url.scheme == "ssh":
            try:
                attrs["host_key"] = public_key(attrs["host_key"])
            except Invalid as error:
                raise Invalid({"host_key": error.detail}) from None
        return attrs


class Credential(schema.Schema):
    token = schema.Secret(
        label="Token or password", help_text="For https. A public repository needs none."
    )
    private_key = schema.Secret(rows=3, help_text="For ssh: a deploy key with no passphrase.")


class Repository(ResourceType):
    key = "repository"
    label = "Git repository"
    description = "Read, search and edit code in a private checkout, with path rules."
    icon = "git-branch"
    order = 35
    config = Config
    credential = Credential
    destination = ("url", "host_key")
    scopes = (paths.Paths(),)
    timeout_seconds = 300  # The first call may have to clone.
    check_seconds = 900  # Testing it fetches, which keeps the mirror fresh.

    def operations(self, resource: Resource) -> Sequence[Operation]:
        return _OPERATIONS

    def place(self, resource: Resource) -> str:
        return f"{resource.config['url']} {resource.config['branch']}".strip()

    def grantable(self, binding: Binding, operation: Operation) -> bool:
        return operation.name != "Bash" or not _why_no_bash(binding)

    def offered(self, context: RunContext, resource: Resource, operation: Operation) -> bool:
        return not (context.bot.read_only and operation.name in paths.WRITING)

    def warning(self, actor: Actor, binding: Binding) -> str:
        wanted = not binding.operations or "Bash" in binding.operations
        return f"Bash is not offered. {why}" if wanted and (why := _why_no_bash(binding)) else ""

    def settle(self, actor: Actor, resource: Resource, config: dict[str, Any]) -> dict[str, Any]:
        if (
            config != resource.config
            and config["url"].startswith("file:")
            and not actor.is_superuser
        ):
            raise PermissionDenied(
                "Only a superuser can use a file: URL, which reads the server's disk."
            )
        return config

    def deleting(self, actor: Actor, resource: Resource) -> None:
        transaction.on_commit(partial(checkouts.forget, resource.pk))

    async def test(self, resource: Resource, secret: Secret) -> str:
        mirror = await checkouts.fetch(resource, secret, force=True)
        head = await git.git("-C", mirror, "rev-parse", "--short", "HEAD")
        return f"Fetched. The branch is at {head.decode().strip()}."

    async def execute(self, call: BoundCall, resource: Resource, secret: Secret) -> Output:
        checkout = await checkouts.open_for(call.context, resource, secret)
        name, scopes = call.operation.name, [limit.scope for limit in call.limits]
        try:
            if name == "Grep":
                return await files.grep(checkout, scopes, call.arguments)
            async with checkouts.one_at_a_time(checkout):
                if name != "Bash":
                    return await asyncio.to_thread(
                        _ON_FILES[name], checkout, scopes, call.arguments
                    )
                writable = await sandbox.may_write(call.context)
                output = await sandbox.bash(
                    checkout, scopes, call.arguments["command"], writable=writable
                )
                return replace(output, data={"may_have_written": True} if writable else {})
        except Denied as denial:  # Only now are the links known.
            return Output(f"Denied: {denial}", is_error=True, tainted=False)


def _why_no_bash(binding: Binding) -> str:
    if not paths.is_mountable(binding.scope):
        return (
            "Its sandbox needs path rules that are whole folders, such as docs/**, or single files."
        )
    return sandbox.problem()


TYPE = Repository()
