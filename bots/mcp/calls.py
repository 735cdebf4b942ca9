"""What an outside client may do with a bot. Every call is a task, so it is gated and on record."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from bots.history.models import Task
from bots.models import Bot
from bots.runtime import approvals, guardian, runner, tasks
from bots.tools import Arguments, Output, RunContext, Tool
from monstrum.core.actor import Actor
from monstrum.core.console import public_url
from monstrum.core.db import db
from monstrum.core.errors import Invalid, Refused, describe

ASK = "ask"
_LOOK_AGAIN_SECONDS = 1


@dataclass(frozen=True)
class Caller:
    actor: Actor
    bot: Bot

    def tools(self) -> list[Tool]:
        """The bot's granted tools, as they are now."""
        context = RunContext(
            self.actor.workspace_id,
            self.bot,
            user_id=self.actor.user_id,
            source="mcp",
            mode=Task.Mode.TOOL,
            tainted=True,
        )
        offers = guardian.resolve(context) if self.bot.status != Bot.Status.DISABLED else {}
        tools = (offers[name].tool for name in sorted(offers))
        return [tool for tool in tools if not (tool.internal or tool.name == ASK)]

    def submit(self, name: str, arguments: Arguments) -> Task:
        call = None
        if name == ASK:
            instruction = arguments.get("instruction")
            if not isinstance(instruction, str) or len(arguments) > 1:
                raise Invalid("ask takes one argument, instruction, which is a text.")
        else:
            call = (self._full_name(name), arguments)
            instruction = f"Call {call[0][:200]}"
        return tasks.submit(
            actor=self.actor,
            bot=self.bot,
            instruction=instruction,
            source="mcp",
            call=call,
            tainted=True,  # Nobody knows what the client's model has read.
            launch="caller",
        )

    def _full_name(self, name: str) -> str:
        """A client that was written for the server behind a resource uses that server's names."""
        tools = self.tools()
        same = [tool.name for tool in tools if tool.operation == name]
        return same[0] if len(same) == 1 and all(tool.name != name for tool in tools) else name


async def call(caller: Caller, name: str, arguments: Arguments) -> Output:
    try:
        task = await db(caller.submit, name, arguments)
    except (Invalid, Refused) as error:
        return Output(describe(error), is_error=True)
    try:
        task = await runner.run_and_wait(task)
        # A task also waits while another bot works for it, which is no reason to give up.
        while task.finished_at is None and not await db(approvals.holds_up, task):
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                    task = await runner.wait(task, through_waiting=True)
    except asyncio.CancelledError:
        await asyncio.shield(db(tasks.abort, caller.actor, task, "The MCP client went away."))
        raise
    facts = {"id": str(task.pk), "status": str(task.status), "url": public_url("task", task.pk)}
    if not task.finished_at:
        text = (
            "Approval is pending. The task goes on by itself once someone decides, so do not "
            f"send it again. Its result will be at {facts['url']}"
        )
    elif task.status == Task.Status.COMPLETED or task.stopped_at_limit:
        text = task.output
    else:
        text = task.error
    return Output(text, is_error=task.status != Task.Status.COMPLETED, data=facts)
