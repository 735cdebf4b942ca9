from typing import Any

from django.db import transaction

from bots.access import visible_bots
from bots.spend import caps
from bots.spend.models import Meter, WorkspaceBudget
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.manifest import Section
from monstrum.core.schema import Dollars, ModelSchema, validate


class BudgetSchema(ModelSchema):
    monthly_usd = Dollars(
        label="Monthly budget of the workspace (USD)", help_text="For all bots together."
    )

    class Meta:
        model = WorkspaceBudget
        fields = ["monthly_usd"]


def get_budget(actor: Actor) -> WorkspaceBudget:
    actor.require("bots.manage")
    stored = WorkspaceBudget.objects.filter(workspace=actor.workspace_id).first()
    return stored or WorkspaceBudget(workspace_id=actor.workspace_id)


@transaction.atomic
def save_budget(*, actor: Actor, data: Any) -> WorkspaceBudget:
    budget = get_budget(actor)
    audit.save(actor, "budget", budget, validate(BudgetSchema, data, budget))
    return budget


def standing(actor: Actor) -> list[dict[str, Any]]:
    """This month's spend against each monthly budget: the workspace's, then the bots' by spend."""
    actor.require("bots.manage")
    pots = [(None, caps.of_workspace(actor.workspace_id))]
    pots += [(bot, caps.of_bot(actor.workspace_id, bot)) for bot in visible_bots(actor)]  # type: ignore[misc]
    spent = {m.key: m.spent for m in Meter.objects.filter(key__in=[cap.key for _, cap in pots])}
    rows: list[dict[str, Any]] = [
        {"bot": bot, "limit": cap.limit, "spent": spent.get(cap.key, 0)}
        for bot, cap in pots
        if bot is None or cap.limit is not None or cap.key in spent
    ]
    return [rows[0], *sorted(rows[1:], key=lambda row: -row["spent"])]


def _export(actor: Actor) -> Any:
    budget = get_budget(actor)
    return None if budget.monthly_usd is None else BudgetSchema(budget).data


section = Section(
    lambda actor, data, _: save_budget(actor=actor, data=data), _export, "bots.manage"
)
