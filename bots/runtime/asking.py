"""The records around a model call: what was asked, what came back, and what it cost."""

import random
import time
from dataclasses import replace

import msgspec
from django.conf import settings

from bots.history.models import Message, Task
from bots.prompts import assembly
from bots.runtime import guardian
from bots.runtime.state import Ask, Run
from monstrum.core import prepared
from monstrum.providers import choice
from monstrum.providers.messages import ModelError, Reasoning, Reply, Request, ToolSpec, Usage

MAX_ATTEMPTS = 4
MAX_DELAY_SECONDS = 60


def prepare(run: Run) -> Ask:
    """Resolve the tools and build the request. What is not granted is not sent."""
    bot = run.context.bot
    bare, chosen = run.task.mode == Task.Mode.BARE, run.conversation
    if (chosen.provider_id or chosen.model) and not bot.lock_model:
        model = choice.choose(
            run.task.workspace_id, chosen.provider_id or bot.provider_id, chosen.model
        )
    else:
        model = choice.choose(run.task.workspace_id, bot.provider_id, bot.model)
    run.offers = guardian.resolve(run.context)
    tools = [offer.tool for offer in run.offers.values()]
    request = Request(
        system=run.instructions
        if bare
        else f"{run.instructions}\n\n{assembly.resource_summary(run.offers.values())}",
        messages=[row.neutral for row in run.transcript if row.parts],
        tools=[ToolSpec(tool.name, tool.description, tool.schema) for tool in tools],
        max_output_tokens=bot.max_output_tokens,
        temperature=bot.temperature,
    )
    return _record_request(run, Ask(model, request, run.next_id()))


def again(run: Run, ask: Ask, error: ModelError) -> Ask | None:
    """The same request after a pause, if the failure may pass."""
    if not error.retryable or ask.failures + 1 >= MAX_ATTEMPTS:
        return None
    backoff = settings.RETRY_SECONDS * 2**ask.failures * random.uniform(0.5, 1)
    delay = min(max(error.retry_after or 0, backoff), MAX_DELAY_SECONDS)
    return _record_request(
        run, replace(ask, failures=ask.failures + 1, delay=delay, started=0, text=[])
    )


def _record_request(run: Run, ask: Ask) -> Ask:
    request = ask.request
    prompt = {"system": request.system, "tools": [tool.name for tool in request.tools]}
    run.log(
        "model.request",
        ask.model,
        messages=len(request.messages),
        last_message=run.transcript[-1].pk,
        max_output_tokens=request.max_output_tokens,
        **(prompt if prompt != run.logged_prompt else {}),  # Only when it differs from the last.
    )
    run.logged_prompt, run.asking = prompt, ask
    return ask


def record_reply(run: Run, ask: Ask, reply: Reply) -> Message:
    message = reply.message
    row = run.say("assistant", message.parts, ask.message_id)
    run.log(
        "model.response",
        ask.model,
        message=row.pk,
        text=message.text,
        reasoning="".join(part.text for part in message.parts if isinstance(part, Reasoning)),
        calls=[{"tool": call.name, "arguments": call.arguments} for call in message.calls],
        finish=reply.finish,
        **_settle(run, ask, reply.usage or choice.estimate(ask.request, message), rounds=1),
    )
    return row


def record_failure(run: Run, ask: Ask, error: ModelError) -> None:
    usage = choice.estimate(ask.request, "".join(ask.text)) if error.billed else Usage()
    run.log("model.failed", ask.model, error=str(error), **_settle(run, ask, usage))


def _settle(run: Run, ask: Ask, usage: Usage, rounds: int = 0) -> dict[str, object]:
    cost = ask.model.cost(usage)
    spent = {"tokens": usage.total, "cost": cost or 0}
    totals = {**spent, "output_tokens": usage.output_tokens, "iterations": rounds}
    prepared.update(Task, {"id": run.task.pk}, add=totals)
    for name, amount in totals.items():
        setattr(run.task, name, getattr(run.task, name) + amount)
    run.usage.update(spent, model_calls=1)
    run.asking = None
    milliseconds = round((time.monotonic() - ask.started) * 1000) if ask.started else 0
    return {"usage": msgspec.structs.asdict(usage), "cost": cost, "ms": milliseconds}
