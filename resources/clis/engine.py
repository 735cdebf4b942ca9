"""A coding CLI as a run's engine: its prompt and its tools, under the bot's grants."""

import asyncio
import os
import secrets
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace as changed
from typing import Any

from msgspec.structs import replace

from bots.runtime import engines, guardian, planning
from bots.runtime.state import Allowed, Run
from bots.runtime.toolcalls import result_of
from bots.tools import Arguments, Call, Grant, Offer, Output, ToolError, alias
from monstrum.core.db import db
from monstrum.core.secrets import UnreadableSecret
from monstrum.core.text import storable
from monstrum.providers import messages as m
from monstrum.providers.choice import Model
from resources.clis import acp, calls, program
from resources.clis.profiles import NO_SELECTION, PROFILES, Profile
from resources.grants import BindingGrant
from resources.repositories import checkouts, paths, sandbox
from resources.types.bot import chain

START_SECONDS = 120
_CHANGING = (*paths.WRITING, "Bash")
_NO_REPOSITORY = "(No repository is bound to this bot.)"


def _is_delegated(run: Run) -> bool:
    """A schedule or a workflow that a delegated task started keeps its scope, but has no parent."""
    return bool(run.task.parent_id or chain.links_of(run.context.origin))


def _repository(run: Run, profile: Profile, offers: Mapping[str, Offer]) -> BindingGrant | None:
    """The binding that the CLI works under: the first that grants Bash, or else Read."""
    # In a delegated task, such as an explorer's, it sees no checkout and runs nothing.
    any_tools = profile.selects_tools or _is_delegated(run)
    for operation in ("Bash", "Read") if any_tools else ("Bash",):
        for offer in offers.values():
            for grant in offer.grants if offer.tool.operation == operation else ():
                if isinstance(grant, BindingGrant) and grant.resource.type == "repository":
                    return grant
    if not any_tools:
        raise m.ModelError(
            f"{NO_SELECTION}, so {profile.label} needs the Bash grant. Bind a repository with "
            "Bash to this bot, or choose another provider."
        )
    return None


async def start(run: Run, model: Model) -> "Cli":
    profile = PROFILES[model.provider.kind]
    offers = await db(guardian.resolve, run.context)
    cli = Cli(run, model, offers)
    if reason := await asyncio.to_thread(program.problem, profile):
        raise m.ModelError(reason)
    try:
        async with AsyncExitStack() as stack:
            await cli.open(stack)
            cli.stack = stack.pop_all()
    except (acp.Broken, ToolError, UnreadableSecret, TimeoutError) as error:
        said = storable(str(error)) or f"It did not answer within {START_SECONDS} s."
        raise m.ModelError(f"{profile.label} could not start. {said}") from None
    return cli


class Cli:
    def __init__(self, run: Run, model: Model, offers: Mapping[str, Offer]) -> None:
        self.run, self.model = run, model
        self.profile = PROFILES[model.provider.kind]
        self.grant = _repository(run, self.profile, offers)
        self.granted = self._granted(offers)
        self.stack = AsyncExitStack()
        self.view: program.View | None = None
        self.program: program.Program | None = None
        self.prompt, self.plans = "", False
        self.tools: dict[str, m.ToolSpec] = {}  # Its own, by the name of ours that each replaces.
        self.latest: dict[str, tuple[m.ToolCall, Arguments]] = {}  # The last reply's, by id.

    async def open(self, stack: AsyncExitStack) -> None:
        self.view = await self._view()
        async with asyncio.timeout(START_SECONDS):
            self.program = await stack.enter_async_context(
                program.running(self.profile, self.model.name, self.view)
            )
            introduction = await self.program.introduce()
        self.prompt = storable(introduction.prompt)
        for tool in introduction.tools:
            if self.grant and (operation := self.profile.tools.get(tool.name)):
                name = alias(self.grant.resource.name, operation)
                self.tools.setdefault(name, calls.narrowed(tool, operation))
            elif tool.name in calls.PLAN_TOOLS and not planning.applies(self.run.context):
                self.tools[calls.PLAN], self.plans = tool, True

    async def _view(self) -> program.View | None:
        """None when mounts cannot express the limits. Monstrum's own tools then run every call."""
        grant, context = self.grant, self.run.context
        if (
            not grant
            or _is_delegated(self.run)  # Its limits are known only call by call.
            or grant.approval not in ("never", "when_tainted")
            or not paths.is_mountable(grant.binding.scope)
        ):
            return None
        checkout = await checkouts.open_for(context, grant.resource, *grant.secrets())
        if any((checkout.tree / name).is_symlink() for name in self.profile.hidden):
            return None
        writable = bool(self.granted.intersection(_CHANGING)) and not context.bot.read_only
        return program.View(checkout, [grant.binding.scope], writable)

    def _granted(self, offers: Mapping[str, Offer]) -> set[str]:
        return {o.tool.operation for o in offers.values() if any(map(self._is_ours, o.grants))}

    def _is_ours(self, grant: Grant) -> bool:
        return bool(
            self.grant
            and isinstance(grant, BindingGrant)
            and grant.permit.limit == self.grant.permit.limit
        )

    def shape(self, request: m.Request) -> m.Request:
        if self._granted(self.run.offers) != self.granted:  # The mounts are out of date.
            raise engines.NotStarted(self.model)
        if self.view and self.grant and not self.grant.trusted:
            self.run.taint()  # Its prompt quotes the repository, such as its AGENTS.md.
        note = "" if self.grant else _NO_REPOSITORY
        return replace(
            request,
            system="\n\n".join(filter(None, [self.prompt, note, request.system])),
            tools=[self.tools.get(tool.name, tool) for tool in request.tools],
            messages=[
                m.Message(each.role, [self._as_written(part) for part in each.parts])
                for each in request.messages
            ],
        )

    def _as_written(self, part: m.Part) -> m.Part:
        written = isinstance(part, m.ToolCall) and part.extra.get(self.model.provider.kind)
        return replace(part, **written) if written else part

    def translate(self, reply: m.Reply) -> None:
        ours = {tool.name: name for name, tool in self.tools.items()}
        self.latest = {}
        for call in reply.message.calls:
            if name := ours.get(call.name):
                known = self.tools[name].schema["properties"]
                given = {key: value for key, value in call.arguments.items() if key in known}
                written = {"name": call.name, "arguments": call.arguments}
                native = m.ToolCall(f"call_{secrets.token_hex(12)}", call.name, given)
                call.extra = {**call.extra, self.model.provider.kind: written}
                operation = self.profile.tools.get(call.name)
                call.arguments = (
                    calls.as_operation(operation, given) if operation else calls.as_plan(given)
                )
                call.name = name
                self.latest[call.id] = native, call.arguments

    def executor(self, allowed: Allowed) -> Grant:
        native, weighed = self.latest.pop(result_of(allowed.row).call_id, (None, None))
        same = weighed == allowed.call.arguments and self._is_ours(allowed.grant)
        if self.view and self.grant and allowed.call.tool.resource == self.grant.resource.name:
            return _Through(self, allowed.grant, native if same else None)
        return allowed.grant

    async def execute(self, call: Call, native: m.ToolCall | None) -> Output | None:
        """None leaves the call to Monstrum's own tool."""
        assert self.view
        operation = call.tool.operation
        async with checkouts.one_at_a_time(self.view.checkout):
            if self.view.writable and not await sandbox.may_write(call.context):
                await self.close()  # Its mounts are out of date.
            if not self._is_plain(paths.normal(call.arguments.get("path", "")), operation):
                if operation in paths.WRITING:  # It might load what is written as its settings.
                    await self.close()
                return None
            if not (native and self.program):
                return None
            try:
                output = await self.program.run(native)
            except BaseException as error:  # Also on a timeout: the call must not run on.
                await self.close()
                if isinstance(error, acp.Broken):
                    raise ToolError(
                        f"{self.profile.label} failed, so the outcome is unknown. {error}"
                    ) from None
                raise
        wrote = self.view.writable and operation in _CHANGING
        facts = {"run_by": self.profile.label, "as": native.name, "may_have_written": wrote}
        return changed(output, data={**output.data, **facts})

    def _is_plain(self, path: str, operation: str) -> bool:
        """No link leads to it, it is not hidden, and a write to it is not one to a file's mount."""
        assert self.view
        full = self.view.checkout.tree.resolve() / path
        single = paths.roots(self.view.scopes, write=True).get(path) is False
        return not (
            os.path.realpath(full) != str(full)
            or any(part in self.profile.hidden for part in path.split("/"))
            or (single and operation in paths.WRITING)
        )

    async def close(self) -> None:
        self.program = None
        await self.stack.aclose()


class _Through(Grant):
    """A grant whose allowed call the CLI carries out, if it can."""

    def __init__(self, cli: Cli, grant: Grant, native: m.ToolCall | None) -> None:
        self.cli, self.grant, self.native = cli, grant, native
        self.label, self.trusted = grant.label, grant.trusted
        self.timeout_seconds = grant.timeout_seconds

    def secrets(self) -> Iterable[Any]:
        return self.grant.secrets()

    async def execute(self, call: Call) -> Output:
        return await self.cli.execute(call, self.native) or await self.grant.execute(call)
