"""Prometheus metrics. They are read from the database, so any web process has them all."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Count, Min, Sum
from django.utils import timezone
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from bots.history.models import Approval, DailyUsage, Task
from bots.models import Bot
from bots.runtime import capacity
from monstrum.core.money import NANOS
from monstrum.workspaces.models import Workspace

_TOTALS = {
    "cost": ("monstrum_cost_usd", "Spent on models"),
    "tokens": ("monstrum_tokens", "Tokens in and out"),
    "model_calls": ("monstrum_model_calls", "Model calls"),
    "tool_calls": ("monstrum_tool_calls", "Tool calls that were allowed"),
    "denials": ("monstrum_tool_denials", "Tool calls that were denied"),
}


class _FromDatabase(Collector):
    def collect(self) -> Iterator[Any]:
        workspaces = dict(Workspace.objects.values_list("pk", "name"))
        slugs = dict(Bot.objects.values_list("pk", "slug"))
        usage = DailyUsage.objects.values("workspace_id", "bot_id")
        rows: list[Any] = list(
            usage.annotate(**{f"sum_{column}": Sum(column) for column in _TOTALS})
        )
        for column, (name, description) in _TOTALS.items():
            family = CounterMetricFamily(name, description, labels=["workspace", "bot"])
            for row in rows:
                labels = [
                    workspaces.get(row["workspace_id"], ""),
                    slugs.get(row["bot_id"], f"#{row['bot_id']}"),
                ]
                family.add_metric(labels, row[f"sum_{column}"] / (NANOS if column == "cost" else 1))
            yield family

        unfinished = Task.objects.filter(finished_at=None).order_by()
        counts = dict(unfinished.values_list("status").annotate(Count("pk")))
        tasks = GaugeMetricFamily("monstrum_tasks", "Tasks that have not ended", labels=["status"])
        for status in ("pending", "running", "waiting"):
            tasks.add_metric([status], counts.get(status, 0))
        yield tasks
        oldest = unfinished.filter(started_at=None).aggregate(at=Min("created_at"))["at"]
        age = (timezone.now() - oldest).total_seconds() if oldest else 0
        yield GaugeMetricFamily(
            "monstrum_queue_age_seconds", "Age of the oldest unstarted task", age
        )
        pending = Approval.objects.filter(status="pending").count()
        yield GaugeMetricFamily(
            "monstrum_approvals_pending", "Calls that wait for a person", pending
        )
        yield GaugeMetricFamily("monstrum_process_runs", "Runs in this process", capacity.in_use())


def render() -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_FromDatabase())
    return generate_latest(registry)
