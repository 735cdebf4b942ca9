"""Which entries reach which model requests."""

import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from bots.models import Bot
from bots.runtime import conversations, tasks
from bots.tools import RunContext
from memory import entries, selection
from memory.knowledge.resource import find
from memory.models import Memory
from monstrum.core.actor import Actor
from tests.support.cast import apply, make_bot, settled
from tests.support.model import call


def plant(bot, workspace_id, content, **state):
    memory = Memory(workspace_id=workspace_id, bot=bot, content=content, **state)
    entries.derive(memory).save()
    return memory


def gateway(number, chat, private, sender="s1"):
    return {
        "gateway": {"id": number, "name": "g", "chat": chat, "sender": sender, "private": private}
    }


def test_each_entry_reaches_exactly_the_runs_of_its_scope(
    owner, teammate, outsider, model, handbook
):
    bot = make_bot(auto_memory=False, bindings=[{"resource": "handbook"}])
    other, here = make_bot("Other"), owner.workspace.pk
    room = conversations.start(actor=owner.actor, bot=bot, source="chat", kind="group")
    for name, scope, key, audience in [
        ("global", "global", "", "members"),
        ("public", "global", "", "everyone"),
        ("owner", "person", f"user/{owner.user.pk}", "members"),
        ("mate", "person", f"user/{teammate.user.pk}", "members"),
        ("sender", "person", "sender/1/s1", "everyone"),
        ("visitor", "person", "visitor/v1", "everyone"),
        ("channel", "channel", "1", "members"),
        ("chat", "channel", "1/room", "members"),
        ("room", "channel", f"web/{room.pk}", "members"),
        ("task", "task", "check the disks", "members"),
        ("resource", "resource", str(handbook.pk), "members"),
        ("unbound", "resource", str(handbook.pk + 1), "members"),
        ("schedule", "schedule", "7", "members"),
        ("workflow", "workflow", "7", "members"),
    ]:
        plant(bot, here, f"secret is <{name}>", scope=scope, key=key, audience=audience)
    plant(bot, here, "secret is <deleted>", deleted=True)
    plant(other, here, "secret is <other>")

    def seen(actor, kind="task", text="secret?", target=bot, **options):
        options = {"source": "api", **options}
        options.setdefault(
            "conversation", conversations.start(actor=actor, bot=target, source="x", kind=kind)
        )
        task = settled(tasks.submit(actor=actor, bot=target, instruction=text, **options))
        assert task.status == "completed", task.error
        return set(re.findall(r"secret is <(\w+)>", str(model.requests[-1])))

    me, nobody, usual = (
        owner.actor,
        Actor(here, "stranger", "gateway"),
        {"global", "public", "resource"},
    )
    in_channel = {"source": "gateway", "kind": "session"}
    in_group = {"source": "gateway", "kind": "group"}
    assert seen(me, "session", source="chat") == usual | {"owner"}
    assert seen(teammate.actor, "session", source="chat") == usual | {"mate"}
    assert seen(me, text=" Check  the DISKS\n") == usual | {"owner", "task"}
    assert seen(me, source="console") == usual | {"owner"}
    assert seen(me, "session", text="check the disks", source="chat") == usual | {"owner"}
    assert seen(me, conversation=room, source="chat") == usual | {"room"}
    assert seen(me, "group", source="chat") == usual
    assert seen(me, origin=gateway(1, "dm", True), **in_channel) == usual | {"owner", "channel"}
    assert seen(me, origin=gateway(1, "room", False), **in_group) == usual | {"channel", "chat"}
    assert seen(me, origin=gateway(1, "hall", False), **in_channel) == usual | {"channel"}
    assert seen(me, origin=gateway(2, "room", False), **in_group) == usual
    for scope in ("schedule", "workflow"):
        assert seen(me, source=scope, origin={scope: {"id": 7, "run": str(room.pk)}}) == usual | {
            scope
        }
        assert seen(me, source=scope, origin={scope: {"id": 8, "run": str(room.pk)}}) == usual
    assert seen(me, source="something-new") == usual
    assert seen(me, bare=True) == set()
    assert seen(me, target=other) == {"other"}

    def stranger(**options):
        return seen(nobody, stranger=True, **options)

    assert stranger(origin=gateway(1, "dm", True), **in_channel) == {"public", "sender"}
    assert stranger(origin=gateway(1, "dm", True, "s2"), **in_channel) == {"public"}
    assert stranger(origin=gateway(1, "room", False), **in_group) == {"public"}
    for visitor, more in (("v1", {"visitor"}), ("v2", set())):
        origin = {"embed": {"visitor": visitor}}
        assert stranger(kind="session", source="embed", origin=origin) == {"public"} | more

    Bot.objects.filter(pk=other.pk).update(workspace=None)
    other.refresh_from_db()
    apply({"providers": [model.provider]}, "elsewhere")
    assert outsider.ask(other).status == "completed"
    assert "secret" not in str(model.requests[-1]) and seen(me, target=other) == {"other"}


@pytest.mark.parametrize(("kind", "shown"), [("session", True), ("group", False)])
def test_a_delegated_task_knows_a_person_only_if_its_caller_is_alone_with_them(
    owner, model, add, kind, shown
):
    callee = make_bot("DBA")
    add(callee, "Is allergic to nuts.", scope="person", target="owner")
    caller = make_bot("Caller")
    chat = conversations.start(actor=owner.actor, bot=caller, source="chat", kind=kind)
    parent = owner.ask(caller, conversation=chat, source="chat")
    owner.ask(callee, source="bot", parent=parent)
    assert ("nuts" in model.system()) is shown


def test_a_bot_without_memories_costs_one_query(owner, bot):
    with CaptureQueriesContext(connection) as queries:
        assert selection.prompt_section(RunContext(owner.workspace.pk, bot)) == ""
    assert len(queries) == 1


def test_rules_and_important_entries_are_always_sent_and_the_rest_by_relevance(owner, model, add):
    bot = make_bot(memory_settings={"allowance_tokens": 200})
    add(bot, "Never restart on Fridays.", category="rule", importance=1)
    add(bot, "The company is Acme.", importance=8)
    add(bot, "Backups are written to the tape robot.", importance=1)
    add(bot, "数据库的备份每天凌晨三点开始。", importance=1)
    for number in range(300):
        plant(bot, owner.workspace.pk, f"Printer {number} is on floor {number}.")

    owner.ask(bot, "Where does a backup go?")
    section = model.system().partition("## Memory")[2].partition("## Available")[0]
    assert re.search(r"Rules to follow:\n- \[\d+\] Never restart on Fridays.\n\n", section)
    assert "Acme" in section and "tape robot" in section and "凌晨" not in section
    assert len(section.encode()) < 200 * 3 + 100
    owner.ask(bot, "备份几点开始？")
    assert "凌晨" in model.system() and "tape robot" not in model.system()


def test_rules_outgrow_the_allowance_and_the_tab_says_when_they_cannot_all_be_sent(owner, model):
    bot = make_bot(memory_settings={"allowance_tokens": 100})
    for number in range(250):
        plant(bot, owner.workspace.pk, f"Obey rule {number}.", category="rule")
    owner.ask(bot)
    assert model.system().count("Obey rule") == 250
    assert b"no longer all fit" not in owner.client.get("/bots/ops/memory/").content
    for number in range(20):
        plant(bot, owner.workspace.pk, f"{number} " + "long " * 390, category="rule")
    assert b"no longer all fit" in owner.client.get("/bots/ops/memory/").content


def test_selection_finds_by_meaning_and_survives_the_provider(owner, model, add, embeddings):
    bot = make_bot(memory_settings={"allowance_tokens": 100})
    add(bot, "The automobile is parked behind the depot.", importance=1)
    for number in range(30):
        add(bot, f"Printer {number} is on floor {number}.")
    embeddings.catch_up()
    owner.ask(bot, "Where is my car?")
    assert "depot" in model.system()
    embeddings.status = 500
    assert owner.ask(bot, "Where is my car?").status == "completed"
    assert "depot" not in model.system() and "Printer" in model.system()


def test_memory_tools_need_auto_memory_and_a_member(owner, model, bot):
    owner.ask(bot)
    assert model.tools() == []
    bot = make_bot(auto_memory=True)
    chat = conversations.start(actor=owner.actor, bot=bot, source="chat")
    owner.ask(bot, conversation=chat)
    assert model.tools() == ["memory_remember", "memory_recall", "memory_forget"]
    owner.ask(bot, conversation=chat, stranger=True)
    assert model.tools() == []


def test_tools_keep_to_the_runs_own_scopes(owner, teammate, model, learner, add):
    chats = {
        each.user.pk: conversations.start(actor=each.actor, bot=learner, source="chat")
        for each in (owner, teammate)
    }

    def use(person, tool, **arguments):
        model.script(call(tool, **arguments))
        person.ask(learner, conversation=chats[person.user.pk], source="chat")
        return model.results()[-1]

    manual = add(learner, "The locker room is in the cellar.")
    assert "Remembered" in use(teammate, "memory_remember", content="Locker code is 4711.")
    code = Memory.objects.get(source="auto")
    assert (code.scope, code.key) == ("person", f"user/{teammate.user.pk}")
    assert "4711" in use(teammate, "memory_recall", query="lockers")
    found = use(owner, "memory_recall", query="lockers")
    assert "cellar" in found and "4711" not in found
    assert "can forget only" in use(owner, "memory_forget", id=code.pk)
    assert "can forget only" in use(teammate, "memory_forget", id=manual.pk)
    assert "do not fit" in use(teammate, "memory_remember", content="x", scope="global")
    assert "forgotten" in use(teammate, "memory_forget", id=code.pk)
    assert [*Memory.objects.filter(deleted=False)] == [manual]
    # To correct an entry, a model forgets it and remembers nearly the same words.
    assert "Remembered" in use(teammate, "memory_remember", content="Locker code is now 4711.")
    teammate.api.delete(f"/api/v1/bots/ops/memories/{Memory.objects.latest('pk').pk}/")
    assert "not kept again" in use(teammate, "memory_remember", content="Locker code is now 4711.")


def test_a_resource_is_not_taken_for_the_built_in_tools_of_its_name(owner, model, add):
    apply({"resources": [{"name": "schedules", "type": "knowledge"}]})
    bot = make_bot(self_scheduling=True)
    add(bot, "Shifts are in the rota.", scope="resource", target="schedules")
    owner.ask(bot)
    assert "self__create_schedule" in model.tools() and "rota" not in model.system()


def test_a_persons_own_rules_do_not_push_out_the_managers(owner, teammate, model, bot, add):
    add(bot, "Never restart on Fridays. " * 70, category="rule", importance=1)
    own = {"scope": "person", "key": f"user/{teammate.user.pk}", "category": "rule"}
    for number in range(200):
        plant(bot, owner.workspace.pk, f"{number} " + "mine " * 40, importance=10, **own)
    teammate.ask(bot)
    assert "Fridays" in model.system() and "mine" in model.system()


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It reads SQLite's query plans.")
def test_candidates_are_read_by_id_and_not_by_a_walk_of_everything(owner, bot, handbook, shelve):
    shelve("a.md", "".join(f"# {number}\n\nprinter\n\n" for number in range(120)))
    for number in range(400):
        plant(bot, owner.workspace.pk, f"Printer {number}.")
    with CaptureQueriesContext(connection) as queries:
        selection.select(RunContext(owner.workspace.pk, bot, instruction="printer"))
        assert len(find(handbook, "printer")) == 5
    by_id = [q["sql"] for q in queries if re.search(r'"memory_\w+"."id" IN \(\d+, ', q["sql"])]
    assert len(by_id) == 4
    for sql in by_id:
        plan = connection.cursor().execute(f"EXPLAIN QUERY PLAN {sql}").fetchall()
        reads = [step[3] for step in plan if step[3].startswith(("SEARCH", "SCAN"))]
        assert reads and all("INTEGER PRIMARY KEY (rowid=?)" in step for step in reads), reads
