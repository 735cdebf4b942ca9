"""Testing a resource and reading its tools again, when asked and periodically."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar

from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from bots.tools import ToolError
from monstrum.audit import log as audit
from monstrum.core import loop
from monstrum.core.actor import Actor
from monstrum.core.db import db
from monstrum.core.errors import Refused
from monstrum.core.secrets import UnreadableSecret, scrub
from monstrum.core.text import storable
from monstrum.core.work import Job
from monstrum.inbox import services as inbox
from resources import discovery
from resources.models import Credential, Health, Resource
from resources.types import Operation, Secret, types

T = TypeVar("T")

CONTACT_SECONDS = 30
_PER_SWEEP = 20


@dataclass(frozen=True)
class State:
    state: str  # ok, failed, reconnect, review or untested
    detail: str = ""
    checked_at: datetime | None = None

    @property
    def tone(self) -> str:
        return "warning" if self.state in ("reconnect", "review") else self.state


def with_state(resources: QuerySet[Resource]) -> QuerySet[Resource]:
    """Fetch what `state_of` reads along with a list."""
    related = {each for kind in types.values() for each in kind.prefetch}
    return resources.select_related("health").prefetch_related("credentials", *related)


def state_of(resource: Resource) -> State:
    if resource.type not in types:
        return State("failed", f"The type {resource.type} is not installed.")
    last = getattr(resource, "health", None) or Health()
    ok, detail = types[resource.type].status(resource) or (last.ok, last.detail)
    if lapsed := [each.name for each in resource.credentials.all() if each.reconnect]:
        return State("reconnect", f"Connect {', '.join(lapsed)} again.", last.checked_at)
    waiting = sum(tool["state"] in discovery.UNREVIEWED for tool in resource.discovered)
    if waiting and ok is not False:
        return State("review", f"New or changed tools to review: {waiting}.", last.checked_at)
    return State({True: "ok", False: "failed", None: "untested"}[ok], detail, last.checked_at)


def record(resource: Resource, ok: bool | None, detail: str) -> None:
    now, seconds = timezone.now(), types[resource.type].check_seconds
    values = {
        "ok": ok,
        "detail": storable(detail),
        "checked_at": None if ok is None else now,
        "due_at": now + timedelta(seconds=seconds) if seconds else None,
    }
    resource.health, _ = Health.objects.update_or_create(values, resource_id=resource.pk)


def listed(found: Sequence[Operation]) -> str:
    return f"Connected. Tools offered: {len(found)}."


def test(*, actor: Actor, resource: Resource, credential: Credential | None = None) -> str:
    """Try the resource, with its first credential unless one is given."""
    actor.require("resources.manage")
    secret = secret_of(credential or first_credential(resource))
    ok, said = False, ""
    try:
        said, ok = contact(_kind(resource).test(resource, secret), secret), True
    except Refused as error:
        said = str(error)
    with transaction.atomic():
        if credential in (None, first_credential(resource)):
            record(resource, ok, said)
        audit.record(actor, "resource.tested", credential or resource, {"ok": ok, "detail": said})
    if not ok:
        raise Refused(said)
    return said


def rediscover(*, actor: Actor, resource: Resource) -> None:
    actor.require("resources.manage")
    if not _kind(resource).discovers:
        raise Refused(f"The tools of {resource} are fixed, so there is nothing to discover.")
    if problem := loop.call(_check(actor, resource)):
        raise Refused(problem)


def contact(work: Coroutine[Any, Any, T], secret: Secret, seconds: int = CONTACT_SECONDS) -> T:
    """Wait for a resource on an administrator's behalf. A failure is a refusal with its cause."""
    return loop.call(_contact(work, secret, seconds))


def first_credential(resource: Resource) -> Credential | None:
    """The oldest, unless only a later one is signed in."""
    credentials = resource.credentials.all()
    return min(credentials, key=lambda each: each.reconnect or not each.connected, default=None)


def secret_of(credential: Credential | None) -> Secret:
    try:
        return types[credential.resource.type].reveal(credential) if credential else {}
    except UnreadableSecret as error:
        raise Refused(str(error)) from None


def _kind(resource: Resource) -> Any:
    if resource.type not in types:
        raise Refused(f"The type {resource.type} is not installed.")
    return types[resource.type]


async def _contact(
    work: Coroutine[Any, Any, T], secret: Secret, seconds: int = CONTACT_SECONDS
) -> T:
    try:
        return await asyncio.wait_for(work, seconds)
    except ToolError as error:
        raise Refused(scrub(str(error), [secret])) from None
    except TimeoutError:
        raise Refused(f"There was no answer within {seconds} seconds. Check the address.") from None


async def _check(actor: Actor, resource: Resource) -> str:
    """Rediscover or test, and store the outcome. Returns the problem, if there is one."""
    kind, found, ok = types[resource.type], None, True
    try:
        secret = await db(lambda: secret_of(first_credential(resource)))
        if kind.discovers:
            found = await _contact(kind.discover(resource, secret), secret)
        said = (
            await _contact(kind.test(resource, secret), secret) if found is None else listed(found)
        )
    except Refused as error:
        ok, said = False, str(error)
    await db(_conclude, actor, resource, found, ok, said)
    return "" if ok else said


@transaction.atomic
def _conclude(
    actor: Actor, resource: Resource, found: list[Operation] | None, ok: bool, said: str
) -> None:
    now = Resource.objects.select_for_update(no_key=True).filter(pk=resource.pk).first()
    if now is None or now.config != resource.config:
        return
    if found is not None:
        discovery.store(actor=actor, resource=resource, found=found)
    if not ok and actor.via == "system" and Health.objects.filter(pk=now.pk, ok=True).exists():
        inbox.notify(
            resource.workspace_id,
            "resource.failed",
            f"{resource} has stopped working",
            said,
            permission="resources.manage",
            url=reverse("resource", args=[resource.name]),
        )
    record(resource, ok, said)


def _due() -> Iterable[int]:
    rows = Health.objects.filter(due_at__lte=timezone.now(), resource__type__in=types)
    return rows.order_by("due_at").values_list("pk", flat=True)[:_PER_SWEEP]


def _claim(key: str) -> Resource | None:
    retry = timezone.now() + timedelta(seconds=10 * CONTACT_SECONDS)
    taken = Health.objects.filter(pk=int(key), due_at__lte=timezone.now()).update(due_at=retry)
    return Resource.objects.filter(pk=key).first() if taken else None


async def _run(key: str) -> None:
    if resource := await db(_claim, key):
        await _check(Actor.system(resource.workspace_id), resource)


job = Job(_run, _due)
