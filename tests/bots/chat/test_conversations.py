"""Conversations, attachments and shares, through the API and the console's pages."""

import base64
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from rest_framework.test import APIClient

from bots.chat import services
from bots.chat.models import Share
from bots.history.models import Task
from monstrum.audit.models import Entry
from tests.bots.chat.client import PNG
from tests.support.cast import make_bot, person, settled
from tests.support.model import Held, Status, call


def begin(who, bot, **fields):
    response = who.api.post("/api/v1/conversations/", {"bot": bot.slug, **fields})
    assert response.status_code == 201, response.data
    return f"/api/v1/conversations/{response.data['id']}/"


def finished(response):
    assert response.status_code == 202, response.data
    return settled(Task.objects.get(pk=response.data["id"]))


def say(who, url, text):
    return finished(who.api.post(f"{url}messages/", {"text": text}))


def attach(who, url, text="", **files):
    uploads = [SimpleUploadedFile(name.replace("_", "."), raw) for name, raw in files.items()]
    return who.api.post(f"{url}messages/", {"text": text, "files": uploads}, format="multipart")


def share(who, task, **fields):
    response = who.api.post("/api/v1/shares/", {"conversation": task.conversation_id, **fields})
    assert response.status_code == 201, response.data
    return response.data


def test_conversation_through_the_api(teammate, bot, two_models):
    api, url = teammate.api, begin(teammate, bot, model="other")
    two_models.script("The café is shut.", "Second thoughts.")
    say(teammate, url, "Where to eat?")
    finished(api.post(f"{url}regenerate/"))
    messages = api.get(f"{url}messages/").data["results"]
    assert [m["text"] for m in messages] == ["Where to eat?", "Second thoughts."]
    assert two_models.requests[-1]["model"] == "other"
    renamed = api.patch(url, {"title": "Lunch"}).data
    assert (renamed["title"], renamed["provider"], renamed["model"]) == ("Lunch", "local", "other")

    def found(words):
        return len(api.get("/api/v1/conversations/", {"search": words}).data["results"])

    assert [found(w) for w in ("lunch", "THOUGHTS eat", "café", "%")] == [1, 1, 0, 0]
    assert api.post(f"{url}end/").data["ended_at"]
    assert api.delete(url).status_code == 204
    assert api.get(url).status_code == 404
    assert Task.objects.count() == 2
    logged = set(Entry.objects.values_list("action", flat=True))
    assert {"conversation.updated", "conversation.ended", "conversation.deleted"} <= logged


def test_locked_model_is_refused_by_the_api(teammate, two_models):
    bot = make_bot(lock_model=True)
    assert (
        teammate.api.post("/api/v1/conversations/", {"bot": "ops", "model": "other"}).status_code
        == 409
    )
    response = teammate.api.patch(begin(teammate, bot), {"model": "other"})
    assert (response.status_code, response.data["detail"]) == (409, "Model locked by bot")


def test_deleting_stops_the_answer_and_ending_waits_for_it(teammate, bot, model):
    url = begin(teammate, bot)
    model.script(held := Held("never"))
    teammate.api.post(f"{url}messages/", {"text": "go"})
    assert held.reached.wait(30)
    assert teammate.api.post(f"{url}end/").status_code == 409
    teammate.api.delete(url)
    assert Task.objects.get().status == "cancelled"


def test_only_its_owner_changes_a_conversation(teammate, owner, outsider, bot):
    url = begin(teammate, bot)
    conversation = say(teammate, url, "mine").conversation_id
    for who, code in ((owner, 403), (person("colleague", "bots.view"), 404), (outsider, 404)):
        answers = [
            who.api.post(f"{url}messages/", {"text": "x"}),
            *(who.api.post(f"{url}{verb}/") for verb in ("regenerate", "stop", "end")),
            who.api.patch(url, {"title": "x"}),
            who.api.delete(url),
            who.api.post("/api/v1/shares/", {"conversation": conversation}),
            who.client.get(f"/chat/{conversation}/share/"),
        ]
        assert {answer.status_code for answer in answers} == {code}
        assert who.client.get(f"/chat/{conversation}/").status_code == (200 if code == 403 else 404)


def test_attachments_reach_the_model_taint_and_survive_regenerating(teammate, outsider, bot, model):
    url = begin(teammate, bot)
    notes = "\ufeffcafé\r\n日志\r\n".encode()
    task = finished(attach(teammate, url, notes_txt=notes, photo_jpg=PNG))
    finished(teammate.api.post(f"{url}regenerate/"))
    assert model.requests[0]["messages"][1:] == model.requests[1]["messages"][1:]
    sent = json.dumps(model.requests[0]["messages"][1], ensure_ascii=False)
    assert "notes.txt:\\n\\ncafé\\n日志\\n" in sent
    assert f"data:image/png;base64,{base64.b64encode(PNG).decode()}" in sent
    assert (task.conversation.tainted, task.conversation.title) == (True, "notes.txt")
    image = f"/chat/{task.conversation_id}/images/{task.pk}/"
    assert teammate.client.get(f"{image}1/").content == PNG
    assert teammate.client.get(f"{image}0/").status_code == 404
    assert outsider.client.get(f"{image}1/").status_code == 404


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"a_pdf": b"%PDF\xff\xfe"}, "a.pdf is neither UTF-8 text"),
        ({"a_png": PNG + bytes(3_500_000)}, "a.png is over 3.5 MB"),
        ({"a_txt": b"x" * 150_000, "b_txt": b"x" * 150_000}, "200,000 characters"),
        ({f"{n}_txt": b"x" for n in range(11)}, "10 attachments"),
    ],
    ids=["binary", "large", "long", "many"],
)
def test_unusable_attachment_is_refused_by_name(teammate, bot, files, why):
    response = attach(teammate, begin(teammate, bot), "look", **files)
    assert response.status_code == 400 and why in str(response.data)
    assert not Task.objects.exists()


def test_share_is_a_snapshot_with_details_only_on_request(owner, model, tracker):
    bindings = [{"resource": "tracker", "operations": ["search"]}]
    url = begin(owner, make_bot(system_prompt="HIDDEN PROMPT", bindings=bindings))
    model.script(call("search", query="payroll"), "It is **fixed**.", Status(400, "INTERNAL"))
    finished(attach(owner, url, "<i>Why?</i>", notes_txt=b"FILE CONTENTS"))
    task = say(owner, url, "And then?")
    plain, detailed = share(owner, task), share(owner, task, tool_details=True)
    say(owner, url, "LATER")

    responses = [Client().get(each["url"]) for each in (plain, detailed)]
    assert "noindex" in responses[0]["X-Robots-Tag"] and "no-store" in responses[0]["Cache-Control"]
    pages = [response.content.decode() for response in responses]
    for page in pages:
        assert "<strong>fixed</strong>" in page and "&lt;i&gt;Why?" in page and "notes.txt" in page
        assert not [x for x in ("HIDDEN", "LATER", "FILE CONTENTS", str(task.pk)) if x in page]
    stored = json.dumps(Share.objects.get(pk=plain["id"]).snapshot)
    for detail in ("payroll", "tracker", "INTERNAL"):
        assert detail in pages[1] and detail not in pages[0] + stored
    token = Share.objects.get(pk=plain["id"]).token
    assert not any(token in entry.payload + entry.target for entry in Entry.objects.all())


def test_share_ends_when_revoked_or_its_conversation_or_bot_goes(teammate, owner, bot):
    urls = [begin(teammate, bot) for _ in range(3)]
    assert (
        teammate.api.post("/api/v1/shares/", {"conversation": urls[0].split("/")[-2]}).status_code
        == 409
    )
    links = [share(teammate, say(teammate, url, "hi")) for url in urls]

    def working():
        return [Client().get(link["url"]).status_code == 200 for link in links]

    first = f"/api/v1/shares/{links[0]['id']}/"
    assert person("colleague", "bots.view").api.delete(first).status_code == 404
    assert person("auditor", "history.view_all").api.delete(first).status_code == 403
    assert owner.api.delete(first).status_code == 204
    assert working() == [False, True, True]
    teammate.api.delete(urls[1])
    assert working() == [False, False, True]
    assert owner.api.delete("/api/v1/bots/ops/").status_code == 204
    assert working() == [False, False, False]


def test_pages_need_no_more_queries_for_more_rows(teammate, model):
    def grow(name):
        bot = make_bot(name)
        for _ in range(2):
            share(teammate, say(teammate, begin(teammate, bot), "hi"))

    def count():
        with CaptureQueriesContext(connection) as queries:
            for path in ("/chat/", "/chat/shares/", "/chat/new/", "/api/v1/conversations/"):
                assert teammate.client.get(path).status_code == 200
        return len(queries)

    grow("A")
    few = count()
    grow("B")
    assert count() <= few


def test_token_for_reading_history_neither_publishes_nor_deletes_it(owner, bot):
    chat = services.start(actor=owner.actor, bot=bot)
    owner.ask(bot, conversation=chat, source="chat")
    token = owner.api.post("/api/v1/tokens/", {"name": "report", "scopes": ["history.view_all"]})
    reader = APIClient(headers={"Authorization": f"Bearer {token.json()['token']}"})
    url = f"/api/v1/conversations/{chat.pk}/"
    assert reader.get(url).status_code == 200
    assert reader.post("/api/v1/shares/", {"conversation": chat.pk}).status_code == 403
    assert reader.delete(url).status_code == 403


def test_auditor_reads_a_restricted_bots_conversation_as_a_timeline(owner, teammate, model):
    bot = make_bot(restricted=True)
    chat = services.start(actor=owner.actor, bot=bot)
    owner.ask(bot, "Rotate the keys", conversation=chat, source="chat")
    auditor, url = person("auditor", "bots.view", "history.view_all").client, f"/chat/{chat.pk}/"
    assert url in auditor.get("/chat/?everyone=1").text
    assert "Rotate the keys" in auditor.get(url, follow=True).text
    assert teammate.client.get(url).status_code == 404
