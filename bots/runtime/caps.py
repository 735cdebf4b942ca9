"""The spending limits that apply to a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from bots.history.models import Task
from bots.spend.caps import Cap, nanos, of_bot, of_workspace
from bots.tools import RunContext
from monstrum.core.registry import Registry

__all__ = ["Cap", "of_run", "sources"]

# Limits from higher apps, asked before each model call.
sources = Registry[Callable[[RunContext], Iterable[Cap]]]()


def of_run(context: RunContext, ancestors: Sequence[Task]) -> Iterator[Cap]:
    """Delegated work counts against the budgets of every bot and task up the chain."""
    yield of_workspace(context.workspace_id)
    for task_id, bot in [(context.task_id, context.bot), *((t.pk, t.bot) for t in ancestors)]:
        if bot:
            yield of_bot(context.workspace_id, bot)
            if bot.task_budget_usd is not None:
                yield Cap(
                    f"task:{task_id}",
                    nanos(bot.task_budget_usd),
                    f"The budget for one task of {bot}",
                )
    for source in sources.values():
        yield from source(context)
