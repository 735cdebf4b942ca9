"""Reserves a model call's worst case before it is made, and settles it once afterwards.

`reserve` and `settle` belong inside a transaction. They lock meters in the order of their keys.
"""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from uuid import UUID

import msgspec
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from bots.history.models import DailyUsage, Task
from bots.models import Bot
from bots.spend import caps as limits
from bots.spend.caps import Cap
from bots.spend.models import Meter, Reservation
from monstrum.audit import log as audit
from monstrum.core import leases, prepared
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.money import display
from monstrum.inbox.services import notify
from monstrum.providers.choice import Model
from monstrum.providers.messages import ModelError, Usage

MIN_OUTPUT_TOKENS = 16
WARNING_SHARE = 0.8
POLL_SECONDS = 0.05
# A budget that cannot pay for a call this small is used up. A larger one may just be too large.
_SMALL_CALL_TOKENS = 4000


class OverBudget(ModelError):
    pass


class Busy(Exception):
    """There is money, but others have reserved it. Try again when they have settled."""

    def __init__(self, cap: Cap) -> None:
        self.cap = cap


@dataclass
class Hold:
    """What a call may spend."""

    workspace_id: int
    caps: list[Cap]
    output_tokens: int
    reservation: Reservation | None = None  # None when no limit applies.
    usage: Usage | None = None  # For `spending`: what the call really used.


def reserve(
    workspace_id: int,
    bot_id: int,
    task_id: UUID | None,
    caps: Iterable[Cap],
    model: Model,
    input_tokens: int,
    output_tokens: int,
) -> Hold:
    """Lowers the output limit when little is left. Raises `OverBudget` or `Busy`."""
    hold = Hold(
        workspace_id, sorted({cap.key: cap for cap in caps}.values(), key=_by_key), output_tokens
    )
    limited = [(cap, cap.limit) for cap in hold.caps if cap.limit is not None]
    if not limited:
        return hold
    if (worst := model.worst_cost(input_tokens, output_tokens)) is None:
        raise OverBudget(
            f"{limited[0][0].label} applies, but the model {model} has no price. Enter its input "
            "and output prices under LLM Providers (0 for a free model), or remove the budget."
        )

    def cost(tokens: int) -> int:
        return model.worst_cost(input_tokens, tokens) or 0

    # Take it all first: that is one statement a meter, and it locks them for the rare correction.
    left, free = {}, {}
    for cap, limit in limited:
        spent, reserved = _add(cap, 0, worst)
        left[cap], free[cap] = limit - spent, limit - spent - (reserved - worst)
    tightest, busiest = min(left, key=left.__getitem__), min(free, key=free.__getitem__)
    if left[tightest] < worst:
        hold.output_tokens = bisect_right(range(output_tokens + 1), left[tightest], key=cost) - 1
    exhausted = hold.output_tokens < min(output_tokens, MIN_OUTPUT_TOKENS)
    busy = not exhausted and free[busiest] < cost(hold.output_tokens)
    amount = 0 if exhausted or busy else cost(hold.output_tokens)
    if amount != worst:
        for cap, _ in limited:
            _add(cap, 0, amount - worst)
    if exhausted:
        if input_tokens > _SMALL_CALL_TOKENS and left[tightest] > (tightest.limit or 0) // 50:
            raise OverBudget(
                f"{tightest.label} has {display(left[tightest])} left, and a request this long can "
                "cost more. Raise it, or start a new conversation."
            )
        _stop(workspace_id, tightest)
        raise OverBudget(tightest.used_up)
    if busy:
        raise Busy(busiest)
    hold.reservation = Reservation(
        workspace_id=workspace_id,
        bot_id=bot_id,
        task_id=task_id,
        amount=amount,
        caps=msgspec.to_builtins(hold.caps),
        lease_until=leases.expiry(),
    )
    prepared.insert(hold.reservation)
    return hold


def settle(hold: Hold, cost: int) -> int:
    """Replace the reservation by the cost. Returns what was charged: 0 if a sweep came first."""
    if hold.reservation:
        hold.reservation.lease_until = None
        if not prepared.delete(hold.reservation):
            return 0
    for cap in hold.caps:
        released = hold.reservation.amount if hold.reservation and cap.limit is not None else 0
        if cost or released:
            spent, _ = _add(cap, cost, -released)
            if cap.monthly and cap.limit and spent >= cap.limit * WARNING_SHARE:
                text = f"{display(spent)} of {display(cap.limit)} is spent. Work stops at 100%."
                _tell(hold.workspace_id, cap, "warned", f"{cap.label} is 80% spent", text)
            if cap.limit is not None and spent >= cap.limit:
                _stop(hold.workspace_id, cap)
    return cost


def kept(hold: Hold) -> AbstractContextManager[None]:
    """Keep the reservation's lease renewed while its call is under way."""
    return leases.hold(hold.reservation, lambda: None) if hold.reservation else nullcontext()


def count_usage(workspace_id: int, bot_id: int, counts: Mapping[str, int]) -> None:
    key = {"workspace_id": workspace_id, "bot_id": bot_id, "day": timezone.now().date()}
    prepared.tally(DailyUsage, key, counts)


def lineage(task_id: UUID | None) -> list[Task]:
    """A task and those that delegated to it, innermost first."""
    tasks: list[Task] = []
    while task_id and (task := Task.objects.select_related("bot").filter(pk=task_id).first()):
        tasks.append(task)
        task_id = task.parent_id
    return tasks


def charge_abandoned() -> None:
    """Nobody knows what the call of a dead process cost, so it cost the most that it could."""
    for reservation in Reservation.objects.filter(leases.free())[:100]:
        with transaction.atomic():
            tasks = [task.pk for task in lineage(reservation.task_id)]
            for task_id in tasks:  # Tasks are locked before meters, as a run does.
                prepared.update(Task, {"id": task_id}, add={"cost": reservation.amount})
            hold = Hold(
                reservation.workspace_id,
                msgspec.convert(reservation.caps, list[Cap]),
                0,
                reservation,
            )
            if not settle(hold, reservation.amount):
                transaction.set_rollback(reservation.amount > 0)
                continue
            count_usage(reservation.workspace_id, reservation.bot_id, {"cost": reservation.amount})
            actor, payload = Actor.system(reservation.workspace_id), {"cost": reservation.amount}
            audit.record(
                actor,
                "budget.forfeited",
                "",
                payload,
                bot_id=reservation.bot_id,
                task_id=reservation.task_id,
            )


@asynccontextmanager
async def spending(
    workspace_id: int, model: Model, input_tokens: int, *, bot: Bot | None = None
) -> AsyncIterator[Hold]:
    """Pay for a call that is no task and writes no output, such as an embedding.

    Give the worst case of `input_tokens` (one per byte), and set `usage` on what this yields;
    left unset, the worst case is charged, unless the call raised a `ModelError` that was not
    billed. It waits for others' reservations, and raises `OverBudget`, which is a `ModelError`.
    """
    bot_id = bot.pk if bot else 0

    def start() -> Hold | OverBudget | None:
        with transaction.atomic():
            caps = [
                limits.of_workspace(workspace_id),
                *([limits.of_bot(workspace_id, bot)] if bot else []),
            ]
            try:
                return reserve(workspace_id, bot_id, None, caps, model, input_tokens, 0)
            except OverBudget as refusal:
                return refusal  # The transaction has its notice to commit.
            except Busy:
                return None

    @transaction.atomic
    def finish(hold: Hold) -> None:
        usage = hold.usage or Usage(input_tokens, estimated=True)
        cost = settle(hold, model.cost(usage) or 0)
        count_usage(workspace_id, bot_id, {"cost": cost, "tokens": usage.total, "model_calls": 1})
        payload = {"usage": msgspec.structs.asdict(usage), "cost": cost}
        audit.record(
            Actor.system(workspace_id), "model.used", model, payload, bot_id=bot_id or None
        )

    while not (hold := await db(start)):  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)
    if isinstance(hold, OverBudget):
        raise hold
    try:
        with kept(hold):
            yield hold
    except ModelError as error:
        hold.usage = hold.usage if error.billed else Usage()
        raise
    finally:
        await db(finish, hold)


def _by_key(cap: Cap) -> str:
    return cap.key


def _add(cap: Cap, spent: int, reserved: int) -> tuple[int, ...]:
    return prepared.tally(Meter, {"key": cap.key}, {"spent": spent, "reserved": reserved})


def _stop(workspace_id: int, cap: Cap) -> None:
    if cap.monthly:
        prepared.update(Meter, {"key": cap.key}, {"stopped_at": cap.limit})
        _tell(
            workspace_id,
            cap,
            "stopped",
            f"{cap.label} is used up",
            f"No new task starts. {cap.used_up}",
        )


def _tell(workspace_id: int, cap: Cap, event: str, title: str, text: str) -> None:
    key = f"{cap.key}:{cap.limit}:{event}"
    if notify(
        workspace_id, "budget", title, text, bot_id=cap.bot_id, url=reverse("budgets"), key=key
    ):
        audit.record(
            Actor.system(workspace_id),
            f"budget.{event}",
            cap.label,
            {"limit": cap.limit},
            bot_id=cap.bot_id,
        )
