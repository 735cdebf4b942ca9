"""The transactions of a run. Each records what just happened and returns the next step."""

from collections.abc import Callable
from uuid import UUID

from django.db import IntegrityError, InterfaceError, OperationalError, transaction

from bots.history.models import Task
from bots.models import Bot
from bots.prompts import assembly
from bots.runtime import asking, claiming, compaction, endings, engines, planning, toolcalls
from bots.runtime.capacity import Slot
from bots.runtime.state import Allowed, Ask, Run, Step
from bots.spend.ledger import OverBudget
from bots.tools import Output, Prepare
from monstrum.providers.messages import ModelError, Reply

MAX_RECOVERIES = 5


def begin(task_id: UUID, slot: Slot) -> tuple[Run, Step] | None:
    """Claim a task, and start it or resume it from its last recorded step."""
    try:
        return _claim_for(_start, task_id, slot)
    except (Prepare, OperationalError, InterfaceError):
        raise
    except Exception:  # Left pending, it would be tried for ever and block its conversation.
        return _claim_for(_crash, task_id, slot)


def _crash(run: Run) -> Step:
    if run.task.started_at is None:
        claiming.open_turn(run)
    return endings.crash(run)


def _claim_for(first: Callable[[Run], Step], task_id: UUID, slot: Slot) -> tuple[Run, Step] | None:
    try:
        with transaction.atomic():
            if not (run := claiming.claim(task_id, slot)):
                return None
            with run.recording(fenced=False):
                return run, first(run)
    except IntegrityError as error:
        if "one_run_at_a_time" in str(error):  # Another of its conversation won, and wakes it.
            return None
        raise


def _start(run: Run) -> Step:
    if run.task.started_at is None:
        claiming.open_turn(run)
    else:
        run.log("task.resumed", attempt=run.task.attempt)
    if run.context.bot.status == Bot.Status.DISABLED:
        return endings.fail(run, "The bot has been disabled or deleted.")
    if run.task.recoveries > MAX_RECOVERIES:
        return endings.fail(run, "The task was interrupted too many times. Retry it.")
    if run.task.mode == Task.Mode.TOOL and (calls := run.transcript[-1].neutral.calls):
        return toolcalls.admit(run, calls) or _advance(run)
    run.instructions = run.conversation.instructions
    if run.task.mode == Task.Mode.AGENT:
        try:
            with transaction.atomic():
                own = assembly.instructions(run.context)
        except Prepare:
            raise  # The claim is rolled back, and made again when the work is done.
        except Exception:
            return endings.crash(run)
        run.instructions = f"{own}\n\n{run.instructions}".strip()
    return toolcalls.resume(run) or _advance(run)


def after_reply(run: Run, ask: Ask, reply: Reply) -> Step:
    if engine := engines.of(run):
        engine.translate(reply)
    with run.recording():
        asking.record_reply(run, ask, reply)
        text = reply.message.text.strip()
        if ask.covers:
            if not text:
                return endings.fail(
                    run, "The conversation is too long, and the model wrote no summary of it."
                )
            compaction.store(run, text, ask.covers)
        elif ask.purpose == "plan":
            planning.store(run, text)
        elif calls := reply.message.calls:
            return toolcalls.admit(run, calls) or _advance(run)
        else:
            return endings.conclude(run, reply)
        return _advance(run)


def after_failure(run: Run, ask: Ask, error: ModelError) -> Step:
    with run.recording():
        asking.record_failure(run, ask, error)
        advice = " Shorten the message, or start a new conversation." if error.overflow else ""
        return asking.recover(run, ask, error) or endings.fail(run, f"{error}{advice}", cut=ask)


def after_no_start(run: Run, error: ModelError) -> Step:
    with run.recording():
        return endings.fail(run, str(error))


def after_pause(run: Run) -> Step:
    with run.recording():
        return _advance(run)


def after_results(
    run: Run, results: list[tuple[Allowed, Output | None, float]], last: bool
) -> Step:
    with run.recording():
        for allowed, output, seconds in results:
            toolcalls.record_result(run, allowed.row, output, seconds)
        return (toolcalls.resume(run) or _advance(run)) if last else None


def _advance(run: Run) -> Step:
    """No call is running: wait, stop at a limit, or ask the model."""
    if toolcalls.open_rows(run):
        run.update(status=Task.Status.WAITING, lease_until=None)
        run.log("task.waiting")
        return endings.pass_on(run.task)
    if run.task.mode == Task.Mode.TOOL:
        return endings.hand_back(run)
    if run.final:
        return endings.end_with(run, run.final)
    if name := toolcalls.stuck_on(run):
        return endings.stop_at_limit(run, f"Stopped: the same call to {name} failed three times.")
    if run.task.iterations >= run.context.bot.max_iterations:
        return endings.stop_at_limit(
            run, f"Maximum execution rounds reached ({run.task.iterations})."
        )
    try:
        return asking.prepare(run)
    except engines.NotStarted as need:
        return need.step
    except OverBudget as error:
        return (
            endings.stop_at_limit(run, str(error))
            if run.task.iterations
            else endings.fail(run, str(error))
        )
    except ModelError as error:
        return endings.fail(run, str(error))
