import csv
import io
import json
from urllib.request import Request, urlopen

import pytest

from monstrum.audit import exporting, log
from monstrum.audit.models import Entry
from tests.support.cast import make_bot, person


@pytest.fixture
def auditor():
    return person("auditor", "audit.view", "bots.view")


@pytest.fixture
def fetch(server):
    def one(who, query):
        headers = {"Authorization": f"Bearer {who.token}", "Accept": "text/csv"}
        with urlopen(Request(f"{server}/api/v1/audit/export/?{query}", None, headers)) as reply:
            return reply.read().decode("utf-8-sig")

    return one


def listed(who, query=""):
    return who.api.get(f"/api/v1/audit/?{query}").json()["results"]


def test_the_log_needs_the_permission_and_stays_in_its_workspace(teammate, outsider, bot):
    for url in ("", "export/", "head/"):
        assert teammate.api.get(f"/api/v1/audit/{url}").status_code == 403
    assert teammate.client.get("/audit/").status_code == 403
    assert listed(outsider, "action=bot") == []
    assert outsider.api.get(f"/api/v1/audit/{Entry.objects.first().pk}/").status_code == 404


def test_conversations_are_hidden_from_who_may_not_read_them(owner, auditor, bot, fetch):
    owner.ask(bot, "my diagnosis")
    log.record(owner.actor, "conversation.updated", "my diagnosis", {"title": "my diagnosis"})
    auditor.ask(bot, "my own question")
    page = auditor.client.get("/audit/").text
    for text in (str(listed(auditor)), page, fetch(auditor, "as=csv"), fetch(auditor, "as=jsonl")):
        assert "my own question" in text and "diagnosis" not in text
    assert listed(auditor, "search=diagnosis") == []
    states = [row["payload_state"] for row in listed(auditor, "action=task.created")]
    assert states == ["shown", "hidden"]
    assert "my diagnosis" in str(listed(person("reader", "audit.view", "history.view_all")))


def test_filters(owner, bot):
    task, other = owner.ask(bot), make_bot("Other")
    assert {row["task_id"] for row in listed(owner, f"task={task.pk}")} == {str(task.pk)}
    assert {row["bot_id"] for row in listed(owner, "bot=other")} == {other.pk}
    assert [row["action"] for row in listed(owner, "action=Model")] == [
        "model.response",
        "model.request",
    ]
    assert len(listed(owner, "search=OWNER+task.created&actor=Owner&since=2020-01-01")) == 1
    assert listed(owner, "until=2020-01-01") == []
    for bad in ("since=yesterday", "task=1", "search=%00"):
        assert owner.api.get(f"/api/v1/audit/?{bad}").status_code == 400
        assert "notice-error" in owner.client.get(f"/audit/?{bad}").text


def test_exports_are_whole_and_no_cell_is_a_formula(owner, fetch, monkeypatch):
    monkeypatch.setattr(exporting, "_BATCH", 2)
    targets = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", 'a,"b"\r\n查询']
    for target in targets:
        log.record(owner.actor, "thing.done", target, {"text": target})
    table = list(csv.DictReader(io.StringIO(fetch(owner, "as=csv&action=thing"), newline="")))
    assert [row["target"] for row in table] == [*(f"'{t}" for t in targets[:5]), targets[5]]
    assert [json.loads(row["payload"])["text"] for row in table] == targets
    lines = [json.loads(line) for line in fetch(owner, "action=thing").splitlines()]
    assert [line["target"] for line in lines] == targets
    assert listed(owner)[0]["payload"] == {"filters": {"action": "thing"}}
    assert owner.api.get("/api/v1/audit/export/?as=xml").status_code == 400


def test_the_page_goes_back_in_time_and_survives_a_damaged_entry(owner):
    for number in range(60):
        log.record(owner.actor, "thing.done", f"thing-{number}-", {"n": number})
    Entry.objects.filter(target="thing-59-").update(payload="{")
    first = owner.client.get("/audit/?action=thing")
    older = owner.client.get(f"/audit/?action=thing&before={first.context['older']}").text
    assert "tampered with" in first.text and "thing-10-" in first.text
    assert older.count('class="entry"') == 10 and "thing-9-" in older
