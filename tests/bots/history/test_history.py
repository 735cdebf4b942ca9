import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from bots.history.access import timeline
from bots.history.models import Task
from bots.history.views import tasks as task_views
from bots.runtime import conversations
from monstrum.audit import erasing, log
from tests.support.cast import apply, make_bot, settled
from tests.support.model import Status


def found(who, query):
    """The instructions that the API lists, having checked that the page lists the same."""
    listed = who.api.get(f"/api/v1/tasks/?{query}").json()["results"]
    page = who.client.get(f"/bots/ops/history/?{query}").context["page"]
    assert [str(task.pk) for task in page] == [task["id"] for task in listed]
    return [task["instruction"] for task in listed]


def queries(who, url):
    with CaptureQueriesContext(connection) as captured:
        assert who.client.get(url).status_code == 200
    return len(captured)


def sent(who, task, index=-1):
    entry = list(timeline(task).filter(action="model.request"))[index]
    return who.api.get(f"/api/v1/tasks/{task.pk}/events/{entry.pk}/request/").json()


def test_search_and_filters(owner, model, bot):
    model.script(Status(400))
    failed = owner.ask(bot, "Check the DISKS on web1")
    owner.ask(bot, "Überprüfe 100% (a\x00b)")
    chore = owner.ask(bot, "Extract memories", internal=True)
    for query in ("search=web1+disk", "status=failed", f"search={failed}", f"search={failed.pk}"):
        assert found(owner, query) == [failed.instruction]
    for query in ("search=überPRÜFE", "search=%25", "search=(a%00b)", "status=completed"):
        assert found(owner, query) == ["Überprüfe 100% (a\ufffdb)"]
    assert found(owner, "search=memories") == []
    assert found(owner, "search=memories&internal=true") == ["Extract memories"]
    assert owner.api.get(f"/api/v1/tasks/{chore.pk}/").json()["internal"]
    assert owner.api.get("/api/v1/tasks/?status=odd").status_code == 400


def test_pages_cost_the_same_queries_however_many_rows(owner, bot):
    task = owner.ask(bot)
    settled(owner.submit(bot, parent=task))
    urls = ["/bots/ops/history/", f"/tasks/{task.pk}/", "/audit/", "/dashboard/"]
    before = [queries(owner, url) for url in urls * 2][len(urls) :]
    for _ in range(26):
        owner.submit(bot, parent=task, launch="caller")
        log.record(owner.actor, "tool.result", "x", {"text": "y"}, task_id=task.pk)
    assert [queries(owner, url) for url in urls] == before
    assert len(owner.client.get("/bots/ops/history/?page=2").context["page"]) == 3


def test_create_cancel_and_retry_from_the_console(owner, teammate, bot):
    assert "Write a message first" in owner.client.post("/bots/ops/history/+new/", {}).text
    started = owner.client.post("/bots/ops/history/+new/", {"instruction": "Look."})
    assert started.url == f"/tasks/{settled(Task.objects.get()).pk}/"
    stuck = owner.submit(bot, "Again.", launch="caller")
    for verb in ("cancel", "retry"):
        assert teammate.client.post(f"/tasks/{stuck.pk}/{verb}/").status_code == 404
        assert f"/tasks/{stuck.pk}/{verb}/" in owner.client.get("/bots/ops/history/").text
        owner.client.post(f"/tasks/{stuck.pk}/{verb}/")
    assert settled(Task.objects.get(source="retry")).output == "Done."


def test_a_request_shows_what_the_model_got_then_and_nothing_later(owner, teammate, model, bot):
    chat = conversations.start(actor=owner.actor, bot=bot, source="chat")
    asked = [owner.ask(bot, text, conversation=chat) for text in ("one", "two", "three")]
    shown = sent(owner, asked[1])
    texts = [shown["system"], *(message["parts"][0]["text"] for message in shown["messages"])]
    assert texts == [message["content"] for message in model.requests[1]["messages"]]
    assert sent(teammate, asked[1]) == teammate.api.get(f"/api/v1/tasks/{chat.pk}/").json()


def test_a_request_after_a_summary_shows_the_summary(owner, model, bot):
    apply({"providers": [{"name": "local", "models": [{"name": "m", "context_window": 2000}]}]})
    chat = conversations.start(actor=owner.actor, bot=bot, source="chat")
    model.default = "In short."
    while not timeline(task := owner.ask(bot, "word " * 400, conversation=chat)).filter(
        action="context.summarised"
    ):
        assert len(model.requests) < 20
    shown = sent(owner, task)
    assert shown["summary"] == "In short."
    assert len(shown["messages"]) == len(model.requests[-1]["messages"]) - 2
    assert "Earlier messages summarised" in owner.client.get(f"/tasks/{task.pk}/").text


def test_unknown_and_erased_entries_and_a_deleted_bot_still_read_well(owner, model):
    task = owner.ask(bot := make_bot(), "my secret")
    log.record(owner.actor, "kettle.boiled_over", "<i>", {"litres": 2}, task_id=task.pk)
    erasing.erase(actor=owner.actor, entries=timeline(task).exclude(target="<i>"), reason="Asked.")
    assert owner.api.delete(f"/api/v1/bots/{bot.slug}/").status_code == 204
    page = owner.client.get(f"/tasks/{task.pk}/").text
    assert all(text in page for text in ("Kettle boiled over", "&lt;i&gt;", "litres", "erased"))
    assert "my secret" not in page.partition('id="main"')[2]
    assert sent(owner, task)["messages"] == []
    timeline(task).filter(target="<i>").update(payload="{")
    assert "tampered with" in owner.client.get(f"/tasks/{task.pk}/").text


@pytest.mark.parametrize("late", [False, True])
def test_a_long_timeline_arrives_in_parts_with_nothing_missed(owner, bot, monkeypatch, late):
    monkeypatch.setattr(task_views, "EVENTS_AT_ONCE", 3)
    task = owner.ask(bot)
    first = owner.client.get(f"/tasks/{task.pk}/").text
    url = re.search(r'class="follow" hx-get="([^"]+)"', first)[1]
    rest = owner.client.get(url.replace("/events/3/", "/events/2/") if late else url)
    if late:
        assert rest["HX-Refresh"] == "true"
    else:
        shown = re.findall(r'<li data-action="([^"]+)"', first + rest.text)
        assert shown == [entry.action for entry in timeline(task)]
