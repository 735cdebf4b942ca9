"""Names what is misconfigured. Each check yields problems, each with its remedy."""

import shutil
import stat
from collections.abc import Callable, Iterator
from datetime import timedelta

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Q
from django.utils import timezone
from yarl import URL

from bots.history.models import Task
from bots.models import Bot
from monstrum.core import keys, leases
from monstrum.operations import rotation
from monstrum.operations.health import redis_problem
from monstrum.providers import choice
from monstrum.providers.messages import ModelError
from monstrum.workspaces.models import User

Check = Callable[[], Iterator[str]]
_LOW_DISK_BYTES = 500 * 2**20


def _data_folder() -> Iterator[str]:
    path = settings.DATA_DIR / keys.FILE_NAME
    if not path.exists():
        yield f"{path} is missing. Run `monstrum up` once, or set MONSTRUM_DATA_DIR."
        return
    for each in (path, *settings.DATA_DIR.glob("*.sqlite3")):
        if each.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            yield f"Other users can open {each}. Run: chmod 600 {each}"
    if shutil.disk_usage(settings.DATA_DIR).free < _LOW_DISK_BYTES:
        yield f"The disk of {settings.DATA_DIR} has under 500 MB free."


def _database() -> Iterator[str]:
    if connection.vendor == "sqlite" and not (settings.DATA_DIR / keys.FILE_NAME).exists():
        yield "There is none yet."
        return
    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        yield f"It cannot be opened: {error}. Check DATABASE_URL."
        return
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        yield "Migrations are pending. Run `monstrum migrate`."


def _redis() -> Iterator[str]:
    if problem := redis_problem():
        yield f"{problem} Check REDIS_URL."


def _address() -> Iterator[str]:
    if not settings.PUBLIC_URL:
        return
    url = URL(settings.PUBLIC_URL)
    if url.scheme not in ("http", "https") or url.path != "/":
        yield "MONSTRUM_PUBLIC_URL must be a scheme and a host, such as https://bots.example.org."
    elif url.scheme == "http" and url.host not in ("localhost", "127.0.0.1", "::1"):
        yield "MONSTRUM_PUBLIC_URL is not https, so passwords and tokens travel in the clear."


def _administrator() -> Iterator[str]:
    if not User.objects.filter(is_superuser=True, is_active=True).exists():
        yield "There is none. Open the link that `monstrum up` prints, or run `monstrum createsuperuser`."


def _secrets() -> Iterator[str]:
    for name in rotation.unreadable():
        yield f"The {name} cannot be decrypted. Restore the right keys.json, or enter it again."


def _models() -> Iterator[str]:
    bots = Bot.objects.filter(status=Bot.Status.RUNNING).select_related("workspace__budget")
    for bot in bots:
        if not bot.workspace:
            continue
        try:
            model = choice.choose(bot.workspace.pk, bot.provider_id, bot.model)
        except ModelError as error:
            yield f"{bot.workspace}/{bot}: {error}"
            continue
        shared = getattr(getattr(bot.workspace, "budget", None), "monthly_usd", None)
        limits = (bot.monthly_budget_usd, bot.task_budget_usd, shared)
        if any(limit is not None for limit in limits) and model.worst_cost(1, 1) is None:
            yield f"{bot.workspace}/{bot} has a budget, but {model} has no price. Enter one under LLM Providers."


def _workers() -> Iterator[str]:
    old = timezone.now() - timedelta(minutes=2)
    stalled = Q(status="pending", started_at=None, created_at__lt=old) | Q(
        status="running", lease_until__lt=old
    )
    busy = Task.objects.filter(status="running").exclude(leases.free()).values("conversation")
    if (
        count := Task.objects.filter(stalled, finished_at=None)
        .exclude(conversation__in=busy)
        .count()
    ):
        yield f"Tasks that nobody has run for two minutes: {count}. Is `monstrum up`, or a worker and beat, running?"


# The checks after the database's need it.
CHECKS: dict[str, Check] = {
    "Data folder": _data_folder,
    "Public address": _address,
    "Redis": _redis,
    "Database": _database,
    "Administrator": _administrator,
    "Secrets": _secrets,
    "Models": _models,
    "Background work": _workers,
}
