"""What to ask which model next, paid for in advance, and the record of what came back."""

import random
import time
from collections.abc import Iterable

import msgspec
from django.conf import settings

from bots.history.models import Task
from bots.prompts import assembly
from bots.runtime import caps, claiming, compaction, engines, guardian, planning
from bots.runtime.state import Ask, Pause, Run
from bots.spend import ledger
from monstrum.core import prepared
from monstrum.providers import choice
from monstrum.providers.messages import ModelError, Reasoning, Reply, Request, ToolSpec, Usage

MAX_ATTEMPTS = 4
MAX_OVERFLOWS = 4
MAX_DELAY_SECONDS = 60
_SHORTEST_ANSWER = 256


def prepare(run: Run) -> Ask | Pause:
    """Resolve the tools, build the request and reserve its worst case. Raises `ModelError`."""
    model = _model(run)
    request, purpose, covers = engines.shaped(run, model, _ordinary_request(run)), "answer", None
    size = compaction.size_of(run, model, request)
    if summary := compaction.request(run, model, size):
        (request, covers), purpose = summary, "summary"
    elif planning.is_due(run):
        request, purpose = planning.request(request), "plan"
    if purpose != "answer":
        size = compaction.size_of(run, model, request)
    if model.context_window or run.window:  # Some servers refuse a limit that cannot fit.
        room = max(int(compaction.window_of(run, model) * 0.95) - size.likely, _SHORTEST_ANSWER)
        request.max_output_tokens = min(request.max_output_tokens, room)

    task, limits = run.task, _limits(run)
    try:
        hold = ledger.reserve(
            task.workspace_id,
            run.context.bot.pk,
            task.pk,
            limits,
            model,
            size.most,
            request.max_output_tokens,
        )
    except ledger.Busy as busy:
        if not run.blocked:
            run.log("budget.waiting", reason=f"{busy.cap.label} is reserved by other calls.")
        run.blocked = True
        return Pause(ledger.POLL_SECONDS, queue=busy.cap.key)
    run.blocked, request.max_output_tokens = False, hold.output_tokens

    prompt = {"system": request.system, "tools": [tool.name for tool in request.tools]}
    run.log(
        "model.request",
        model,
        purpose=purpose,
        messages=len(request.messages),
        last_message=covers.pk if covers else run.last_id(),
        max_output_tokens=request.max_output_tokens,
        **(prompt if prompt != run.logged_prompt else {}),  # Only when it differs from the last.
    )
    run.logged_prompt, run.draft_id = prompt, run.draft_id or run.next_id()
    run.asking = Ask(model, request, run.draft_id, hold, size, purpose, covers)
    return run.asking


def _limits(run: Run) -> Iterable[caps.Cap]:
    """The budgets as they are now: one that is set or changed bites on the next call."""
    if not (run.logged_prompt or run.blocked):  # They were read a moment ago, with the claim.
        return caps.of_run(run.context, run.ancestors)
    context = claiming.refresh(run)
    if context.bot.status == context.bot.Status.DISABLED:
        raise ModelError("The bot has been disabled or deleted.")
    return caps.of_run(context, ledger.lineage(run.task.parent_id))


def _model(run: Run) -> choice.Model:
    bot, chosen = run.context.bot, run.conversation
    provider_id, name = bot.provider_id, bot.model
    if run.on_fallback:
        provider_id, name = bot.fallback_provider_id or provider_id, bot.fallback_model
    elif (chosen.provider_id or chosen.model) and not bot.lock_model:
        provider_id, name = chosen.provider_id or provider_id, chosen.model
    return choice.choose(run.task.workspace_id, provider_id, name)


def _ordinary_request(run: Run) -> Request:
    """What is not granted is not sent."""
    run.offers = guardian.resolve(run.context)
    system = [run.instructions]
    if run.task.mode == Task.Mode.AGENT:
        system += [assembly.resource_summary(run.offers.values()), planning.for_prompt(run)]
    tools = (offer.tool for offer in run.offers.values())
    return Request(
        system="\n\n".join(filter(None, system)),
        messages=compaction.messages(run),
        tools=[ToolSpec(tool.name, tool.description, tool.schema) for tool in tools],
        max_output_tokens=run.context.bot.max_output_tokens,
        temperature=run.context.bot.temperature,
    )


def recover(run: Run, ask: Ask, error: ModelError) -> Pause | None:
    """After a failure: summarise, wait and try again, or turn to the fallback model."""
    bot = run.context.bot
    run.failures += 1
    if error.overflow and run.failures <= MAX_OVERFLOWS:
        before = run.window
        run.window = max(int(min(ask.size.likely, compaction.window_of(run, ask.model)) * 0.7), 512)
        if run.window != before and (
            ask.purpose == "summary" or compaction.request(run, ask.model, ask.size)
        ):
            return Pause(0)
    elif error.retryable and run.failures < MAX_ATTEMPTS:
        backoff = settings.RETRY_SECONDS * 2 ** (run.failures - 1) * random.uniform(0.5, 1)
        return Pause(min(max(error.retry_after or 0, backoff), MAX_DELAY_SECONDS))
    if (bot.fallback_model or bot.fallback_provider_id) and not run.on_fallback:
        run.on_fallback, run.failures, run.window = True, 0, None
        return Pause(0)
    return None


def record_reply(run: Run, ask: Ask, reply: Reply) -> None:
    message, answering = reply.message, ask.purpose == "answer"
    run.log(
        "model.response",
        ask.model,
        purpose=ask.purpose,
        message=ask.message_id if answering else None,
        text=message.text,
        reasoning="".join(part.text for part in message.parts if isinstance(part, Reasoning)),
        calls=[{"tool": call.name, "arguments": call.arguments} for call in message.calls],
        finish=reply.finish,
        **_settle(run, ask, reply.usage or choice.estimate(ask.request, message), rounds=answering),
    )
    if answering:
        run.say("assistant", message.parts, ask.message_id)
        run.failures, run.draft_id = 0, None
        run.conversation.counted = [*ask.size.mark, reply.usage.input_tokens] if reply.usage else []


def record_failure(run: Run, ask: Ask, error: ModelError) -> None:
    usage = choice.estimate(ask.request, "".join(ask.text)) if error.billed else Usage()
    run.log(
        "model.failed", ask.model, purpose=ask.purpose, error=str(error), **_settle(run, ask, usage)
    )


def _settle(run: Run, ask: Ask, usage: Usage, rounds: int = 0) -> dict[str, object]:
    cost = ask.model.cost(usage)
    if usage.estimated and cost and ask.hold.reservation:
        cost = min(cost, ask.hold.reservation.amount)

    def add(**totals: int) -> None:
        prepared.update(Task, {"id": run.task.pk}, add=totals)
        for name, amount in totals.items():
            setattr(run.task, name, getattr(run.task, name) + amount)
        for ancestor in run.ancestors:
            prepared.update(Task, {"id": ancestor.pk}, add={**totals, "iterations": 0})

    add(
        tokens=usage.total,
        output_tokens=usage.output_tokens,
        cost=cost or 0,
        iterations=int(rounds),
    )
    charged = ledger.settle(ask.hold, cost or 0)
    if cost and not charged:  # A sweep took this run for dead, and has charged the reservation.
        add(cost=-cost)
    run.usage.update(tokens=usage.total, cost=charged, model_calls=1)
    run.asking = None
    milliseconds = round((time.monotonic() - ask.started) * 1000) if ask.started else 0
    return {"usage": msgspec.structs.asdict(usage), "cost": cost, "ms": milliseconds}
