import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction

from monstrum.audit import chain, log, verifying
from monstrum.audit.models import Entry, Head
from monstrum.core import loop, work
from monstrum.core.actor import Actor
from monstrum.workspaces.models import Workspace
from tests.support.helpers import eventually

on_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="Ids have gaps elsewhere.")


def write(count=1):
    actor = Actor.system(Workspace.objects.get(name="default").pk)
    for number in range(count):
        log.record(actor, "thing.done", number, {"text": f"secret {number} 查询"})


def audit(*arguments):
    call_command("audit", *arguments, stdout=(out := io.StringIO()))
    return out.getvalue()


def finding(*arguments):
    """What verify says, twice over: its own sealing must not have covered anything up."""
    said = []
    for _ in range(2):
        with pytest.raises(CommandError) as caught:
            audit("verify", *arguments)
        said.append(str(caught.value))
        write()
    assert caught.value.returncode == 1
    return said[0]


def change(entry, **values):
    Entry.objects.filter(pk=entry.pk).update(**values)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(chain, "BATCH", 3)
    monkeypatch.setattr(verifying, "_BATCH", 2)


@pytest.fixture
def rows():
    """Five sealed entries, then three that are not."""
    write(5)
    chain.seal()
    write(3)
    return list(Entry.objects.all())


def test_an_honest_log_is_intact(owner, bot):
    owner.ask(bot)
    assert f"{Entry.objects.count()} entries sealed, 0 not yet" in audit("verify")


@on_sqlite
def test_on_sqlite_an_emptied_log_is_not_a_new_one(rows):
    Entry.objects.all().delete()
    Head.objects.all().delete()
    with pytest.raises(CommandError, match="Entry 1 was removed, and all after it"):
        audit("verify")


def test_the_sweep_seals_and_a_command_seals_its_own_entries(bot, rows):
    assert Entry.objects.get(action="bot.created").seq
    loop.call(work.sweep())
    eventually(lambda: not chain.unsealed().exists())
    assert [row.seq for row in Entry.objects.all()] == list(range(1, len(rows) + 1))


@pytest.mark.parametrize("index", [2, 6], ids=["sealed", "unsealed"])
@pytest.mark.parametrize(
    "values",
    [
        {"actor": "someone else"},
        {"action": "thing.undone"},
        {"workspace_id": 999},
        {"at": "2020-01-01T00:00:00Z"},
        {"payload": "{}"},
        {"payload": ""},
        {"payload": "", "erasure": "f" * 64},
    ],
    ids=lambda values: "+".join(values),
)
def test_an_edit_names_its_entry(rows, index, values):
    change(rows[index], **values)
    assert f"entry {rows[index].pk} (" in finding()


@pytest.mark.parametrize("index", [0, 2, 4])
def test_a_sealed_entry_cannot_be_removed(rows, index):
    rows[index].delete()
    assert f"seal number {index + 1}" in finding()


@on_sqlite
@pytest.mark.parametrize("index", [5, 6, 7])
def test_on_sqlite_neither_can_one_that_is_not_sealed_yet(rows, index):
    Entry.objects.filter(pk=rows[index].pk).delete()
    assert f"Entry {rows[index].pk}" in finding()


@on_sqlite
def test_a_value_of_the_wrong_type_is_a_finding_not_a_crash(rows):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE audit_entry SET task_id = 'junk' WHERE seq = 3")
    assert "cannot be read" in finding()


@pytest.mark.parametrize("column", ["id", "seq"])
def test_entries_cannot_change_places(rows, column):
    first, second = (getattr(row, column) for row in rows[1:3])
    for old, new in ((first, 10**9), (second, first), (10**9, second)):
        Entry.objects.filter(**{column: old}).update(**{column: new})
    assert "out of order" in finding()


def test_an_entry_cannot_be_replayed(rows):
    copy = rows[6]
    copy.pk = None
    copy.save()
    assert f"Entry {copy.pk} is a copy" in finding()


@pytest.mark.parametrize("head", ["kept", "rewound", "removed"])
def test_unsealing_does_not_get_a_shortened_log_sealed_again(rows, head):
    rows[2].delete()
    Entry.objects.filter(seq__gt=2).update(seq=None, link="")
    if head == "rewound":
        Head.objects.update(seq=2, link=rows[1].link)
    elif head == "removed":
        Head.objects.all().delete()
    assert ("seal number 3" if head == "kept" else "head was altered") in finding()
    assert not Entry.objects.filter(seq=3).exists()


def test_a_kept_head_shows_a_database_that_was_rolled_back(rows):
    with transaction.atomic():
        write(2)
        kept = audit("verify").split()[-1]
        assert "intact" in audit("verify", "--head", f" {kept.upper()}\n")
        transaction.set_rollback(True)
    assert "intact" in audit("verify")
    assert "the log ends at number 8" in finding("--head", kept)
    assert "another entry is there now" in finding("--head", kept)
    with pytest.raises(CommandError, match="NUMBER:HASH"):
        audit("verify", "--head", "")


def test_erasing_keeps_the_chain_and_is_itself_recorded(rows):
    kept = audit("verify").split()[-1]
    assert "erased: 2." in audit("erase", "--entry", rows[1].pk, rows[6].pk, "--reason", "Asked.")
    assert "2 with an erased payload" in audit("verify", "--head", kept)
    assert Entry.objects.get(pk=rows[1].pk).payload == ""
    assert Entry.objects.last().data == {"reason": "Asked.", "entries": [rows[1].pk, rows[6].pk]}
    change(rows[2], payload="", erasure=Entry.objects.get(pk=rows[1].pk).erasure)
    assert f"erasure of entry {rows[2].pk}" in finding()


def test_erasing_does_not_destroy_evidence(rows):
    change(rows[1], payload="{}")
    assert "erased: 7." in audit("erase", "--before", "2999-01-01", "--reason", "Too old.")
    assert f"payload of entry {rows[1].pk}" in finding()


def test_writers_sealers_and_a_check_can_all_run_at_once():
    start = threading.Barrier(6)
    write()

    def repeat(action):
        start.wait()
        try:
            for _ in range(25):
                action()
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(repeat, [write, write, write, chain.seal, chain.seal, verifying.verify]))
    assert "76 entries sealed" in audit("verify")


def test_the_real_command_works_beside_the_real_server(fresh_installation):
    (installation := fresh_installation).up()
    installation.sign_up()
    installation.api("/api/v1/bots/", {"name": "Ops"})
    newest = eventually(lambda: installation.api("/api/v1/audit/")["results"][0]["seq"], 60)
    head = installation.api("/api/v1/audit/head/")["head"]
    assert int(head.partition(":")[0]) >= newest
    assert "intact" in installation.run("audit", "verify", "--head", head).stdout
    assert installation.run("audit", "verify", "--head", f"9{head}", check=False).returncode == 1
