"""Provider kinds that bring a program of their own, with its prompt and its tools.

The loop stays the runtime's: it asks the model, pays, and puts every call through the Guardian.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from bots.history.models import Task
from bots.runtime import planning
from bots.runtime.state import Allowed, Pause, Run
from bots.tools import Grant, Offer, RunContext
from monstrum.core.registry import Registry
from monstrum.providers.choice import Model
from monstrum.providers.messages import Reply, Request

_KEY = "engine"


class Engine(Protocol):
    """The program, for as long as one run holds its task."""

    model: Model
    plans: bool  # It has a tool for a to-do list, which becomes the task's plan.

    def shape(self, request: Request) -> Request:
        """Put in its prompt and tools. Raises `ModelError` when it may not go on."""

    def translate(self, reply: Reply) -> None:
        """Rewrite calls of its tools as the calls that the Guardian knows."""

    def executor(self, allowed: Allowed) -> Grant: ...

    async def close(self) -> None: ...


# By provider kind. Starting one raises `ModelError`.
starters = Registry[Callable[[Run, Model], Awaitable[Engine]]]()


@dataclass(kw_only=True)
class Start(Pause):
    """The next step is to start the model's engine, and then prepare the model call again."""

    model: Model


class NotStarted(Exception):
    def __init__(self, model: Model) -> None:
        self.step = Start(0, _KEY, model=model)


def of(run: Run) -> Engine | None:
    return run.context.memo.get(_KEY)


def plan_offers(context: RunContext) -> Mapping[str, Offer]:
    engine = context.memo.get(_KEY)
    return planning.OFFERS if engine and engine.plans else {}


def shaped(run: Run, model: Model, request: Request) -> Request:
    """Raises `NotStarted`. A bare task has no tools, so it goes straight to the model."""
    if model.provider.kind not in starters or run.task.mode != Task.Mode.AGENT:
        return request
    if not (engine := of(run)) or engine.model != model:
        raise NotStarted(model)
    return engine.shape(request)


async def start(run: Run, model: Model) -> None:
    await close(run)
    run.context.memo[_KEY] = await starters[model.provider.kind](run, model)


async def close(run: Run) -> None:
    if engine := run.context.memo.pop(_KEY, None):
        await engine.close()
