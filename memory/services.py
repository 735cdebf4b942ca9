"""What people do to memory. Managers keep the shared entries; each person keeps their own."""

import json
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Q, QuerySet
from django.http import Http404

from bots.history.models import Conversation
from bots.models import Bot
from memory import entries, places
from memory.entries import Author
from memory.models import Clearing, Memory, Policy, Revision
from memory.places import Place, Scope
from memory.schemas import MemoryEntrySchema, MemoryPolicySchema
from memory.targets import Targets
from monstrum.audit import log as audit
from monstrum.core.actor import Actor
from monstrum.core.errors import Invalid, Refused, at
from monstrum.core.ids import new_id
from monstrum.core.schema import validate
from monstrum.core.text import storable

MAX_IMPORT = 10_000
_PERSONAL = {"content", "category", "importance", "source", "unverified", "deleted"}


def visible(actor: Actor, bot: Bot) -> QuerySet[Memory]:
    """Private entries are for those who were there, and for holders of `history.view_all`."""
    allowed = Q(scope=Scope.PERSON, key=places.of_user(actor.user_id).key)
    if actor.can("bots.manage"):
        allowed |= Q(private=False)
    if actor.can("history.view_all"):
        allowed |= Q(private=True)
    elif actor.user_id:
        there = Q(user=actor.user_id) | Q(participants=actor.user_id)
        chats = Conversation.objects.filter(there, workspace=actor.workspace_id, bot=bot)
        allowed |= Q(scope=Scope.CHANNEL, private=True, conversation_id__in=chats.values("pk"))
    rows = entries.of_bot(actor.workspace_id, bot.pk).filter(allowed)
    return rows.defer("terms", "vector").order_by("-id")


def narrow(rows: QuerySet[Memory], asked: Any) -> QuerySet[Memory]:
    """Apply the filters of a query string: q, category, scope, source and state."""
    state = asked.get("state", "")
    rows = rows.filter(deleted=state == "deleted")
    if state == "unverified":
        rows = rows.filter(unverified=True)
    for name in ("category", "scope", "source"):
        if value := storable(asked.get(name, "")).strip().lower():
            rows = rows.filter(**{name: value})
    for word in storable(asked.get("q", "")).split()[:10]:
        # SQLite folds only ASCII letters, and the terms are folded already.
        folded = " ".join(entries.terms_of(word))
        rows = rows.filter(Q(content__icontains=word) | Q(terms__contains=folded or "_"))
    return rows


def history(actor: Actor, memory: Memory) -> list[Revision]:
    """Newest first. Promoting an entry does not reveal what it said while it was private."""
    readable = {Place(memory.scope, memory.key), places.of_user(actor.user_id)}

    def may_read(place: Place) -> bool:
        return place in readable or actor.can(
            "history.view_all" if place.private else "bots.manage"
        )

    return [r for r in memory.revisions.all() if may_read(Place(r.state["scope"], r.state["key"]))]


def can_edit(actor: Actor, memory: Memory) -> bool:
    own = Place(memory.scope, memory.key) == places.of_user(actor.user_id)
    return own or actor.can("bots.manage")


@transaction.atomic
def save(*, actor: Actor, bot: Bot, memory: Memory | None, data: Any) -> Memory:
    """An entry that a person has written or edited is manual: no model changes it afterwards."""
    memory = _lock(actor, memory) if memory else _blank(actor, bot)
    values = _values(Targets(actor, bot), memory, data)
    before = entries.state_of(memory)
    if any(before[name] != value for name, value in values.items() if name != "unverified"):
        values["source"] = Memory.Source.USER
    return _write(actor, memory, values)


@transaction.atomic
def review(*, actor: Actor, memory: Memory, version: int | None = None) -> Memory:
    """Vouch for a note. With a `version`, only if it still says what the person read."""
    memory = _lock(actor, memory)
    if version not in (None, memory.version):
        raise Refused("The note has changed since you opened it. Read it again.")
    return _write(actor, memory, {"unverified": False}, "reviewed")


@transaction.atomic
def delete(*, actor: Actor, memory: Memory) -> Memory:
    return _write(actor, _lock(actor, memory), {"deleted": True})


@transaction.atomic
def restore(*, actor: Actor, memory: Memory, version: int | None = None) -> Memory:
    """Go back to a version. Without one, undo the last change."""
    memory = _lock(actor, memory)
    wanted = memory.version - 1 if version is None else version
    if version is None and not wanted:
        return _write(actor, memory, {"deleted": True})
    for revision in history(actor, memory):
        if revision.version == wanted:
            return _write(actor, memory, revision.state, "restored")
    raise Refused(f"The entry has no version {wanted} that you can see.")


@transaction.atomic
def clear(*, actor: Actor, bot: Bot, only_mine: bool) -> int:
    """Erase entries with their history: all of the bot's, or those about this person."""
    rows, mine = entries.of_bot(actor.workspace_id, bot.pk), places.of_user(actor.user_id)
    if only_mine:
        rows = rows.filter(scope=mine.scope, key=mine.key)
    else:
        actor.require("bots.manage")
    count = rows.filter(deleted=False).count()
    rows.only("pk").delete()
    person = mine.key if only_mine else ""
    Clearing.objects.create(
        workspace_id=actor.workspace_id, bot=bot, person=person, through=new_id()
    )
    facts = {"entries": count, "only_own": only_mine}
    audit.record(actor, "memory.cleared", bot, facts, bot_id=bot.pk)
    return count


def export(actor: Actor, bot: Bot, **only: Any) -> list[dict[str, Any]]:
    """Entries whose target has been deleted are left out: nothing could use them again."""
    rows = visible(actor, bot).filter(deleted=False, **only).order_by("id")
    items = MemoryEntrySchema(rows, many=True, context={"targets": Targets(actor, bot)}).data
    return [dict(item) for item in items if item["target"] is not None]


def read_file(data: bytes) -> Any:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"This is not a JSON file as Export writes it: {error}") from None
    return document.get("memories") if isinstance(document, dict) else document


@transaction.atomic
def bring_in(*, actor: Actor, bot: Bot, items: Any) -> int:
    """Add these entries, or update those with the same words and place. Says how many are new."""
    if not isinstance(items, list):
        raise Invalid("Expected a list of memories.")
    if len(items) > MAX_IMPORT:
        raise Invalid(f"At most {MAX_IMPORT:,} memories can be imported at once.")
    targets, new = Targets(actor, bot), dict[str, Memory]()
    known = {m.digest: m for m in visible(actor, bot).filter(deleted=False).select_for_update()}
    for index, item in enumerate(items):
        with at(index):
            memory = _blank(actor, bot)
            values = {"source": Memory.Source.USER, **_values(targets, memory, item)}
            digest = entries.digest(Place(values["scope"], values["key"]), values["content"])
            if digest in known:
                _write(actor, known[digest], values)
            else:
                _check(actor, memory, values)
                new[digest] = Memory(workspace_id=actor.workspace_id, bot=bot, **values)
    entries.add_all(Author(actor), [*new.values()])
    return len(new)


@transaction.atomic
def save_policy(*, actor: Actor, bot: Bot, data: Any) -> Policy:
    actor.require("bots.manage")
    policy = entries.policy_of(actor.workspace_id, bot.pk)
    values = validate(MemoryPolicySchema, data, policy)
    if any(getattr(policy, name) != value for name, value in values.items()):
        audit.save(actor, "memory_settings", policy, values, bot_id=bot.pk)
    return policy


def _blank(actor: Actor, bot: Bot) -> Memory:
    """A new entry: global for a manager, and about themselves for anyone else."""
    place = Place(Scope.GLOBAL) if actor.can("bots.manage") else places.of_user(actor.user_id)
    return Memory(workspace_id=actor.workspace_id, bot=bot, scope=place.scope, key=place.key)


def _lock(actor: Actor, memory: Memory) -> Memory:
    rows = visible(actor, memory.bot).defer(None).select_for_update()
    if not (current := rows.filter(pk=memory.pk).first()):
        raise Http404
    return current


def _values(targets: Targets, memory: Memory, data: Any) -> dict[str, Any]:
    values = validate(MemoryEntrySchema, data, None if memory._state.adding else memory)
    place = Place(memory.scope, memory.key)
    scope, target = values.get("scope", place.scope), values.pop("target", None)
    if scope != place.scope or (target is not None and target != (targets.name(place) or "")):
        if scope != Scope.PERSON:
            targets.actor.require("bots.manage")
        with at("target"):
            place = targets.place(scope, target or "")
    return {**values, "scope": place.scope, "key": place.key}


def _write(actor: Actor, memory: Memory, values: dict[str, Any], action: str = "") -> Memory:
    _check(actor, memory, values, action)
    return entries.write(Author(actor), memory, values, action)


def _check(actor: Actor, memory: Memory, values: dict[str, Any], action: str = "") -> None:
    before = entries.state_of(memory)
    after, changed = {**before, **values}, {k for k, v in values.items() if before[k] != v}
    if not can_edit(actor, memory) or (changed - _PERSONAL and not actor.can("bots.manage")):
        raise PermissionDenied("You can change only what the bot knows about you.")
    if changed & {"scope", "key"}:
        place = Place(after["scope"], after["key"])
        if place.private and place != places.of_user(actor.user_id):
            actor.require("history.view_all")
    moved = changed & {"scope", "key", "audience"} and not memory._state.adding
    if moved and after["unverified"] and action != "restored":
        raise Refused("This note came from outside text. Review it before you move it.")
