"""The limits that money is reserved against."""

from decimal import Decimal

from django.db.models import CharField
from django.utils import timezone
from msgspec import Struct

from bots.models import Bot
from bots.spend.models import Meter, WorkspaceBudget
from monstrum.core.errors import Refused
from monstrum.core.money import display, to_nanos
from monstrum.core.prepared import Param, Select


class Cap(Struct, frozen=True):
    key: str  # Names the pot and its period, such as "embed:7:2027-01-02".
    limit: int | None  # Nanodollars. None only counts, so that a limit set later knows the spend.
    label: str  # Such as "The daily cap of the embedded chat".
    monthly: bool = False  # Managers are warned at 80%, and told when it stops.
    bot_id: int | None = None

    @property
    def used_up(self) -> str:
        advice = "Raise it, or wait for the next month." if self.monthly else "Raise it to go on."
        return f"{self.label} ({display(self.limit)}) is used up. {advice}"


_workspace_limit = Select(
    lambda: WorkspaceBudget.objects.filter(workspace=Param("workspace")).values_list(
        "monthly_usd", flat=True
    )
).derive(lambda rows: nanos(rows[0]) if rows else None)
_stopped = Select(
    lambda: (
        Meter.objects.filter(key__in=[Param("bot", CharField()), Param("workspace", CharField())])
        .exclude(stopped_at=None)
        .values_list("key", "stopped_at")
    )
)


def nanos(usd: Decimal | None) -> int | None:
    return None if usd is None else to_nanos(usd)


def of_bot(workspace_id: int, bot: Bot) -> Cap:
    label = f"The monthly budget of {bot}"
    return Cap(_key(workspace_id, bot.pk), nanos(bot.monthly_budget_usd), label, True, bot.pk)


def of_workspace(workspace_id: int) -> Cap:
    limit = _workspace_limit(workspace=workspace_id)
    return Cap(_key(workspace_id), limit, "The monthly budget of the workspace", True)


def spent(cap: Cap) -> int:
    """For a bot, this includes the work that it delegated."""
    return Meter.objects.filter(key=cap.key).values_list("spent", flat=True).first() or 0


def require_room(workspace_id: int, bot: Bot) -> None:
    """Refuse new work once a monthly budget has stopped, until it is raised or the month ends."""
    own = of_bot(workspace_id, bot)
    if own.limit == 0:
        raise Refused(own.used_up)
    for key, stopped_at in _stopped(bot=own.key, workspace=_key(workspace_id)):
        cap = own if key == own.key else of_workspace(workspace_id)
        if cap.limit is not None and cap.limit <= (stopped_at or 0):
            raise Refused(cap.used_up)


def _key(workspace_id: int, bot_id: int | str = "all") -> str:
    return f"month:{workspace_id}:{bot_id}:{timezone.now():%Y-%m}"
