"""Regular Chat: a built-in bot that is the workspace's model and nothing else."""

from bots.access import REGULAR_CHAT
from bots.models import Bot
from bots.tools import Arguments, Denied, Guard, RunContext, Tool


def is_regular(bot: Bot) -> bool:
    return bot.system_key == REGULAR_CHAT


class NoTools(Guard):
    def admits(self, context: RunContext, tool: Tool) -> bool:
        return not is_regular(context.bot)

    def check(self, context: RunContext, tool: Tool, arguments: Arguments) -> None:
        if is_regular(context.bot):
            raise Denied("Regular Chat has no tools.")
